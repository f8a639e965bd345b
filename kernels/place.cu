// Shading correction and placing; see place.py. Tiles land at any byte offset, so wide loads are not possible. Each
// thread instead keeps four loads in flight, a block's width apart, which leaves every warp's accesses coalesced.
#include "common.cuh"

template <typename T>
__global__ void place(View<const T, 2> tile, View<const float, 2> gain, int height, int width, int from_y, int from_x,
                      int to_y, int to_x, View<u8, 2> region) {
    const int y = global_y(), first = blockIdx.x * blockDim.x * 4 + threadIdx.x;
    if (y >= height) return;
    const int gain_y = min(from_y + y, gain.shape[0] - 1);
    float values[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int x = from_x + min(int(first + i * blockDim.x), width - 1);
        values[i] = float(tile(from_y + y, x)) * gain(gain_y, x) + 0.5f;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int x = first + i * blockDim.x;
        if (x < width) region(to_y + y, to_x + x) = u8(clamp(values[i], 0.0f, 255.0f));
    }
}

#define INSTANTIATE(T) \
    template __global__ void place<T>(View<const T, 2>, View<const float, 2>, int, int, int, int, int, int, View<u8, 2>);
INSTANTIATE(u8)
INSTANTIATE(u16)
INSTANTIATE(float)
