// Local entropy; entropy.py has the formula. A block loads one tile with its rim into shared memory, and each
// thread walks down a column of it with the neighbourhood in registers.
#include "common.cuh"

constexpr int TILE_X = 32, TILE_Y = 8, TILE_Z = 8;

constexpr int COUNT_BITS = 5, FEW_LEVELS = 64 / COUNT_BITS;
constexpr float START = 0x1p-64f;  // the product starts low because 27 ** 27 would overflow

__device__ __forceinline__ float bits_of(float product, int n) {
    const float value = log2f(float(n)) - (log2f(product) + 64.0f) / float(n);
    return value > 0.01f ? value : 0.0f;  // no true entropy lies between 0 and 0.2
}

template <int N>
__device__ __forceinline__ float entropy_of(const int* values) {
    int counts[N];
#pragma unroll
    for (int i = 0; i < N; ++i) counts[i] = 1;
#pragma unroll
    for (int i = 0; i < N; ++i) {
#pragma unroll
        for (int j = 0; j < i; ++j) {
            const int same = values[i] == values[j];
            counts[i] += same;
            counts[j] += same;
        }
    }
    float product = START;
#pragma unroll
    for (int i = 0; i < N; ++i) product *= float(counts[i]);
    return bits_of(product, N);
}

__global__ void entropy(View<const u8, 3> greys, int levels, int planes, View<float, 3> bits) {
    __shared__ u8 tile[TILE_Z + 2][TILE_Y + 2][TILE_X + 2];
    const int depth = greys.shape[0], height = greys.shape[1], width = greys.shape[2];
    const int x0 = blockIdx.x * TILE_X, y0 = blockIdx.y * TILE_Y, z0 = blockIdx.z * TILE_Z;

    for (int i = thread_rank(); i < int(sizeof(tile)); i += TILE_X * TILE_Y) {
        const int tx = i % (TILE_X + 2), ty = i / (TILE_X + 2) % (TILE_Y + 2), tz = i / ((TILE_X + 2) * (TILE_Y + 2));
        const int shade = greys(clamp(z0 + tz - 1, 0, depth - 1), clamp(y0 + ty - 1, 0, height - 1),
                                 clamp(x0 + tx - 1, 0, width - 1));
        tile[tz][ty][tx] = shade * levels >> 8;
    }
    __shared__ float powers[28];  // c ** c / 2 ** c, which a float can hold
    if (const int c = thread_rank(); c < 28) {
        double power = 1;
        for (int i = 0; i < c; ++i) power *= 0.5 * c;
        powers[c] = power;
    }
    __syncthreads();

    const int x = global_x(), y = global_y();
    if (x >= width || y >= height) return;
    if (levels <= FEW_LEVELS) {  // a whole histogram fits in one word, and each plane's is made once
        const auto histogram = [&](int tz) {
            u64 counts = 0;
#pragma unroll
            for (int i = 0; i < 9; ++i)
                counts += 1ull << COUNT_BITS * tile[tz][threadIdx.y + i / 3][threadIdx.x + i % 3];
            return counts;
        };
        u64 above = histogram(0), own = histogram(1);
        for (int tz = 0; tz < min(TILE_Z, depth - z0); ++tz) {
            const u64 below = histogram(tz + 2);
            float product = START * (1 << 9 * planes);
            for (u64 rest = planes == 3 ? above + own + below : own; rest; rest >>= COUNT_BITS)
                product *= powers[rest % (1 << COUNT_BITS)];
            bits(z0 + tz, y, x) = bits_of(product, 9 * planes);
            above = own, own = below;
        }
        return;
    }
    for (int tz = 0; tz < min(TILE_Z, depth - z0); ++tz) {
        int values[27];
#pragma unroll
        for (int i = 0; i < 27; ++i) values[i] = tile[tz + i / 9][threadIdx.y + i / 3 % 3][threadIdx.x + i % 3];
        bits(z0 + tz, y, x) = planes == 3 ? entropy_of<27>(values) : entropy_of<9>(values + 9);
    }
}
