// Extents of convex hulls; hulls.py describes the arguments. A block takes one object. Its threads first decode a
// run each into shared memory, and then take a direction each, so that no extent needs an atomic.
#include "common.cuh"

constexpr int DIRECTIONS = 64;

__global__ void hull_extents(View<const i64, 1> edges, View<const i64, 1> runs, View<const i64, 1> firsts, int height,
                             int width, View<const float, 2> directions, View<float, 3> extents, View<i64, 2> sums) {
    __shared__ float4 staged[DIRECTIONS];  // a run's z, y, first x and last x
    const int k = blockIdx.x, d = threadIdx.x;
    const int end = k + 1 < firsts.shape[0] ? firsts(k + 1) : runs.shape[0];
    const float along_z = directions(0, d), along_y = directions(1, d), along_x = directions(2, d);
    float low = __int_as_float(0x7f800000), high = -low;
    i64 own[4] = {};

    for (int batch = firsts(k); batch < end; batch += DIRECTIONS) {
        if (batch + d < end) {
            const i64 run = runs(batch + d), edge = edges(run), length = edges(run + 1) - edge;
            const i64 row = edge / (width + 1), x = edge % (width + 1), z = row / height, y = row % height;
            own[0] += length;
            own[1] += length * 2 * z;
            own[2] += length * 2 * y;
            own[3] += length * (2 * x + length - 1);
            staged[d] = {float(z), float(y), float(x), float(x + length - 1)};
        }
        __syncthreads();
        for (int i = 0; i < min(DIRECTIONS, end - batch); ++i) {
            const float4 run = staged[i];
            const float base = run.x * along_z + run.y * along_y;
            const float left = base + run.z * along_x, right = base + run.w * along_x;
            low = fminf(low, fminf(left, right));
            high = fmaxf(high, fmaxf(left, right));
        }
        __syncthreads();
    }

    extents(k, 0, d) = low;
    extents(k, 1, d) = high;
#pragma unroll
    for (int column = 0; column < 4; ++column) {
        const i64 total = warp_sum(own[column]);
        if (d % 32 == 0) atomic_add(sums(k, column), total);
    }
}
