// Reconstruction of bounded reach; reconstruction.py describes it. A block loads a tile with a rim of `steps` pixels
// into shared memory and takes every step there. The part that is still exact shrinks by a pixel a step.
#include "common.cuh"

constexpr int TILE_X = 64, TILE_Y = 32, MOST_STEPS = 12;
constexpr int SPAN_X = TILE_X + 2 * MOST_STEPS, SPAN_Y = TILE_Y + 2 * MOST_STEPS;

__global__ void reconstruct(View<const u8, 2> marker, int drop, View<const u8, 2> limit, int steps, View<u8, 2> out) {
    __shared__ u8 grown[2][SPAN_Y][SPAN_X], most[SPAN_Y][SPAN_X];
    const int y0 = blockIdx.y * TILE_Y - steps, x0 = blockIdx.x * TILE_X - steps;
    for (int step = 0; step <= steps; ++step) {
        for (int y = step + threadIdx.y; y < TILE_Y + 2 * steps - step; y += blockDim.y) {
            for (int x = step + threadIdx.x; x < TILE_X + 2 * steps - step; x += blockDim.x) {
                const bool inside = y0 + y >= 0 && y0 + y < out.shape[0] && x0 + x >= 0 && x0 + x < out.shape[1];
                int value = 0;
                if (step == 0) {
                    most[y][x] = inside ? limit(y0 + y, x0 + x) : 0;
                    if (inside) value = max(marker(y0 + y, x0 + x) - drop, 0);
                } else if ((value = grown[~step & 1][y][x]) < most[y][x]) {
#pragma unroll
                    for (int i = 0; i < 9; ++i) value = max(value, int(grown[~step & 1][y + i / 3 - 1][x + i % 3 - 1]));
                    value = min(value, int(most[y][x]));
                }
                grown[step & 1][y][x] = value;
                if (step == steps && inside) out(y0 + y, x0 + x) = value;
            }
        }
        __syncthreads();
    }
}
