// Sums over each object's pixels; objects.py describes them. A block takes an object, each of its warps a run at a
// time, and each lane a pixel. Sums are integers, so the order in which threads add them does not matter.
#include "common.cuh"

constexpr int DIRECTIONS = 64, LEVELS = 32, RADIUS = 3, SIDE = 2 * RADIUS + 1;

typedef View<const int, 2> Runs;
typedef View<const int, 1> Offsets;
typedef View<const u8, 2> Plane;

// Calls visit(y, x) for this thread's share of the block's object, less `trim` pixels at each end of a run.
template <typename Visit>
__device__ __forceinline__ void each_pixel(Runs runs, Offsets offsets, int trim, Visit visit) {
    for (int run = offsets(blockIdx.x) + threadIdx.y; run < offsets(blockIdx.x + 1); run += blockDim.y)
        for (int x = runs(run, 1) + trim + threadIdx.x; x < runs(run, 2) - trim; x += 32) visit(runs(run, 0), x);
}

// Adds the N sums of all threads to totals[0..N].
template <int N>
__device__ __forceinline__ void add_up(const i64 (&own)[N], i64* totals) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
        const i64 sum = warp_sum(own[i]);
        if (threadIdx.x == 0) atomic_add(totals[i], sum);
    }
}

// Fills `size` counts in shared memory through tally(), and copies them to `out`.
template <int N, typename Tally>
__device__ __forceinline__ void count_into(int (&counts)[N], int size, int* out, Tally tally) {
    for (int i = thread_rank(); i < size; i += block_size()) counts[i] = 0;
    __syncthreads();
    tally();
    __syncthreads();
    for (int i = thread_rank(); i < size; i += block_size()) out[i] = counts[i];
}

__global__ void shape_sums(Runs runs, Offsets offsets, View<const int, 2> directions, View<int, 3> corners,
                           View<i64, 2> sums) {
    __shared__ i64 extents[DIRECTIONS];
    const int k = blockIdx.x, begin = offsets(k), stop = offsets(k + 1), y0 = runs(begin, 0), x0 = runs(begin, 1);
    const auto along = [&](int d, i64 y, i64 x) { return y * directions(0, d) + x * directions(1, d); };
    if (const int d = thread_rank(); d < DIRECTIONS) {
        i64 farthest = 0;
        int corner_y = 0, corner_x = 0;
        for (int end = 2 * begin; end < 2 * stop; ++end) {
            const int y = runs(end / 2, 0) - y0, x = runs(end / 2, 1 + end % 2) - end % 2 - x0;
            if (along(d, y, x) >= farthest) farthest = along(d, y, x), corner_y = y, corner_x = x;
        }
        extents[d] = farthest, corners(k, 0, d) = corner_y, corners(k, 1, d) = corner_x;
    }
    __syncthreads();

    i64 own[11] = {}, deepest = 0;
    for (int run = begin + thread_rank(); run < stop; run += block_size()) {
        const i64 y = runs(run, 0) - y0, first = runs(run, 1) - x0, last = runs(run, 2) - x0 - 1;
        const i64 count = last - first + 1, x = (first + last) * count / 2;
        own[0] += count, own[1] += y * count, own[2] += x, own[3] += y * y * count, own[4] += y * x;
        own[5] += first * last * count + (count - 1) * count * (2 * count - 1) / 6;
        for (int above = run - 1; above >= begin && runs(above, 0) >= runs(run, 0) - 1; --above) {
            if (runs(above, 0) == runs(run, 0)) continue;
#pragma unroll
            for (int shift = 0; shift < 3; ++shift) {
                const int right = min(runs(above, 2), runs(run, 2) + shift - 1);
                own[6 + shift] += max(right - max(runs(above, 1), runs(run, 1) + shift - 1), 0);
            }
        }
        for (int end = 0; end < 2; ++end) {
            i64 depth = 1ll << 40;
            for (int d = 0; d < DIRECTIONS; ++d) depth = min(depth, extents[d] - along(d, y, end ? last : first));
            own[9] += depth, own[10] += depth * depth, deepest = max(deepest, depth);
        }
    }
    add_up(own, &sums(k, 0));
    atomicMax(&sums(k, 11), deepest);
}

__global__ void histograms(Runs runs, Offsets offsets, Plane zone, View<const u8, 3> image, int shift,
                           View<int, 3> counts) {
    __shared__ int table[3 * 256];
    const int channels = image.shape[2], bins = counts.shape[2];
    count_into(table, channels * bins, &counts(blockIdx.x, 0, 0), [&] {
        each_pixel(runs, offsets, 0, [&](int y, int x) {
            if (!zone(y, x)) return;
            for (int c = 0; c < channels; ++c) atomicAdd(&table[c * bins + (image(y, x, c) >> shift)], 1);
        });
    });
}

__global__ void cooccurrences(Runs runs, Offsets offsets, Plane zone, Plane image, int distance, View<int, 3> counts) {
    __shared__ int table[LEVELS * LEVELS];
    const auto level = [&](int y, int x) { return min(image(y, x) >> 2, LEVELS - 1); };
    count_into(table, LEVELS * LEVELS, &counts(blockIdx.x, 0, 0), [&] {
        each_pixel(runs, offsets, 0, [&](int y, int x) {
            if (!zone(y, x) || y + distance >= image.shape[0] || x + distance >= image.shape[1]) return;
            atomicAdd(&table[level(y, x) * LEVELS + level(y, x + distance)], 1);
            atomicAdd(&table[level(y, x) * LEVELS + level(y + distance, x)], 1);
        });
    });
}

__global__ void blob_sums(Runs runs, Offsets offsets, Plane image, View<const int, 1> lows, int levels,
                          View<i64, 2> sums) {
    const int low = lows(blockIdx.x), y0 = runs(offsets(blockIdx.x), 0), x0 = runs(offsets(blockIdx.x), 1);
    const auto weigh = [&](int y, int x) {
        return y < image.shape[0] && x < image.shape[1] ? clamp(image(y, x) - low, 0, levels) : 0;
    };
    i64 own[7] = {};
    each_pixel(runs, offsets, 0, [&](int y, int x) {
        const int weight = weigh(y, x);
        if (!weight) return;
        const int right = min(weight, weigh(y, x + 1)), down = min(weight, weigh(y + 1, x));
        const i64 dy = y - y0, dx = x - x0;
        own[0] += weight, own[1] += weight * dy, own[2] += weight * dx;
        own[3] += weight * dy * dy, own[4] += weight * dy * dx, own[5] += weight * dx * dx;
        own[6] += weight - right - down + min(min(right, down), weigh(y + 1, x + 1));
    });
    add_up(own, &sums(blockIdx.x, 0));
}

__global__ void filter_sums(Runs runs, Offsets offsets, Plane zone, Plane image, View<const short, 4> bank,
                            View<i64, 3> sums) {
    __shared__ int weights[2][SIDE * SIDE];
    for (int pair = 0; pair < bank.shape[0]; ++pair) {
        __syncthreads();
        for (int i = thread_rank(); i < 2 * SIDE * SIDE; i += block_size())
            weights[i / (SIDE * SIDE)][i % (SIDE * SIDE)] = bank(pair, i / (SIDE * SIDE), i / SIDE % SIDE, i % SIDE);
        __syncthreads();
        i64 own[3] = {}, largest = 0;
        each_pixel(runs, offsets, RADIUS, [&](int y, int x) {
            if (!zone(y, x) || y < RADIUS || y >= image.shape[0] - RADIUS) return;
            int one = 0, other = 0;
#pragma unroll
            for (int i = 0; i < SIDE * SIDE; ++i) {
                const int value = image(y + i / SIDE - RADIUS, x + i % SIDE - RADIUS);
                one += weights[0][i] * value, other += weights[1][i] * value;
            }
            const i64 response = int(sqrtf(float(one) * float(one) + float(other) * float(other)));
            own[0] += 1, own[1] += response, own[2] += response * response, largest = max(largest, response);
        });
        add_up(own, &sums(blockIdx.x, pair, 0));
        atomicMax(&sums(blockIdx.x, pair, 3), largest);
    }
}
