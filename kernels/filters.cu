// Box extremes and Sobel's operator; filters.py has the definitions.
#include "common.cuh"

constexpr int TILE_X = 128, TILE_Y = 32, WIDEST = 35;

// A block loads a tile with its rim into shared memory, and takes extremes along rows and then down columns.
template <typename T>
__global__ void box_extreme(View<const T, 2> image, int height, int width, int largest, int repeat, View<T, 2> out) {
    constexpr int ROWS = TILE_Y + WIDEST - 1;
    __shared__ T along[ROWS][TILE_X], row[8][TILE_X + WIDEST - 1];
    const int y0 = blockIdx.y * TILE_Y, x0 = blockIdx.x * TILE_X, lane = threadIdx.x, warp = threadIdx.y;
    const int rows = min(TILE_Y, image.shape[0] - y0), columns = min(TILE_X, image.shape[1] - x0);
    const auto better = [&](T a, T b) { return (largest ? b > a : b < a) ? b : a; };

    for (int j = warp; j < rows + height - 1; j += 8) {
        const int y = y0 + j - height / 2, near_y = clamp(y, 0, image.shape[0] - 1);
        for (int i = lane; i < columns + width - 1; i += 32) {
            const int x = x0 + i - width / 2, near_x = clamp(x, 0, image.shape[1] - 1);
            row[warp][i] = repeat || (y == near_y && x == near_x) ? image(near_y, near_x) : T(0);
        }
        __syncwarp();
        for (int i = lane; i < columns; i += 32) {
            T value = row[warp][i];
            for (int k = 1; k < width; ++k) value = better(value, row[warp][i + k]);
            along[j][i] = value;
        }
        __syncwarp();
    }
    __syncthreads();
    for (int j = warp; j < rows; j += 8) {
        for (int i = lane; i < columns; i += 32) {
            T value = along[j][i];
            for (int k = 1; k < height; ++k) value = better(value, along[j + k][i]);
            out(y0 + j, x0 + i) = value;
        }
    }
}

template <typename T>
__global__ void sobel(View<const T, 2> image, int axis, View<short, 2> out) {
    const int y = global_y(), x = global_x();
    if (y >= out.shape[0] || x >= out.shape[1]) return;
    const auto at = [&](int along, int across) -> int {
        return image(clamp(y + (axis ? across : along), 0, out.shape[0] - 1),
                     clamp(x + (axis ? along : across), 0, out.shape[1] - 1));
    };
    out(y, x) = at(1, -1) - at(-1, -1) + 2 * (at(1, 0) - at(-1, 0)) + at(1, 1) - at(-1, 1);
}

template __global__ void box_extreme(View<const u8, 2>, int, int, int, int, View<u8, 2>);
template __global__ void box_extreme(View<const float, 2>, int, int, int, int, View<float, 2>);
template __global__ void sobel(View<const u8, 2>, int, View<short, 2>);
template __global__ void sobel(View<const short, 2>, int, View<short, 2>);
