// The iterations of SLIC; slic.py describes cells, scores and the arguments. A thread takes one plane of one cell,
// with the eight centres and its sums in registers, so assigning and summing are one pass over the voxels.
#include "common.cuh"

constexpr int STEP = 0, FIRST = 1, NEVER = 0x7ffffff8;
constexpr double SCALE = 64.0, MOVEMENT_UNIT = 1024.0;

template <typename Word>
struct Cell {
    static constexpr int SIZE = 3 + sizeof(Word);
    int cell[3], step[3], origin[3];
    int z, y0, y1, x0, x1;
    int bias[8], slopes[8][SIZE];

    // False if the thread has no cell.
    __device__ __forceinline__ bool open(View<const Word, 3> features, View<const int, 2> grid,
                                         View<const double, 4> centres, View<const double, 1> weights) {
        z = blockIdx.y;
        cell[0] = (z - grid(FIRST, 0) + grid(STEP, 0)) / grid(STEP, 0);
        cell[1] = global_x() / (centres.shape[2] + 1), cell[2] = global_x() % (centres.shape[2] + 1);
        if (cell[1] > centres.shape[1]) return false;
#pragma unroll
        for (int d = 0; d < 3; ++d) step[d] = grid(STEP, d), origin[d] = grid(FIRST, d) + (cell[d] - 1) * step[d];
        y0 = max(origin[1], 0), y1 = min(origin[1] + step[1], features.shape[1]);
        x0 = max(origin[2], 0), x1 = min(origin[2] + step[2], features.shape[2]);
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            bool exists = true;
#pragma unroll
            for (int d = 0; d < 3; ++d) exists &= u32(seed(k, d)) < u32(centres.shape[d]);
            double total = 0;
#pragma unroll
            for (int d = 0; d < SIZE; ++d) {
                const double at = exists ? centres(seed(k, 0), seed(k, 1), seed(k, 2), d) + offset(k, d) : 0.0;
                const double slope = rint(2 * SCALE * weights(d) * at);
                total += slope * at;
                slopes[k][d] = -8 * int(slope);
            }
            bias[k] = exists ? 8 * int(rint(0.5 * total)) + k + slopes[k][0] * (z - origin[0]) : NEVER;
        }
        return true;
    }

    // Corner k's place in the grid of seeds, and its offset from the cell's origin.
    __device__ __forceinline__ int seed(int k, int axis) const { return cell[axis] - 1 + (k >> (2 - axis) & 1); }
    __device__ __forceinline__ int offset(int k, int d) const { return d < 3 ? (k >> (2 - d) & 1) * step[d] : 0; }

    // Fills `voxel` with the coordinates that `centres` has, and gives the nearest corner.
    __device__ __forceinline__ int nearest(Word word, int y, int x, int (&voxel)[SIZE]) const {
        voxel[0] = z - origin[0], voxel[1] = y - origin[1], voxel[2] = x - origin[2];
#pragma unroll
        for (int d = 3; d < SIZE; ++d) voxel[d] = word >> 8 * (d - 3) & 255;
        int best = NEVER;
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            int score = bias[k];
#pragma unroll
            for (int d = 1; d < SIZE; ++d) score += slopes[k][d] * voxel[d];
            best = min(best, score);
        }
        return best & 7;
    }
};

template <typename Word>
__global__ void __launch_bounds__(128)
    sum_members(View<const Word, 3> features, View<const int, 2> grid, View<const double, 4> centres,
                View<const double, 1> weights, View<const i64, 1> movement, i64 settled, View<i64, 4> sums) {
    constexpr int SIZE = Cell<Word>::SIZE;
    Cell<Word> cell;
    if (movement(0) < settled || !cell.open(features, grid, centres, weights)) return;
    int totals[8][SIZE] = {};  // z is the same throughout, so column 0 counts the members
    for (int y = cell.y0; y < cell.y1; ++y) {
        for (int x = cell.x0; x < cell.x1; ++x) {
            int voxel[SIZE];
            const int winner = cell.nearest(features(cell.z, y, x), y, x, voxel);
#pragma unroll
            for (int k = 0; k < 8; ++k) {
#pragma unroll
                for (int d = 0; d < SIZE; ++d) totals[k][d] += k == winner ? (d ? voxel[d] : 1) : 0;
            }
        }
    }
#pragma unroll
    for (int k = 0; k < 8; ++k) {
        const i64 members = totals[k][0];
        if (!members) continue;
#pragma unroll
        for (int d = 0; d <= SIZE; ++d) {
            const i64 total = d == SIZE ? members : d ? totals[k][d % SIZE] : members * (cell.z - cell.origin[0]);
            atomic_add(sums(cell.seed(k, 0), cell.seed(k, 1), cell.seed(k, 2), d), total - members * cell.offset(k, d));
        }
    }
}

template <typename Word>
__global__ void __launch_bounds__(128)
    assign(View<const Word, 3> features, View<const int, 2> grid, View<const double, 4> centres,
           View<const double, 1> weights, View<int, 3> labels) {
    Cell<Word> cell;
    if (!cell.open(features, grid, centres, weights)) return;
    for (int y = cell.y0; y < cell.y1; ++y) {
        for (int x = cell.x0; x < cell.x1; ++x) {
            int voxel[Cell<Word>::SIZE];
            const int k = cell.nearest(features(cell.z, y, x), y, x, voxel);
            labels(cell.z, y, x) =
                (cell.seed(k, 0) * centres.shape[1] + cell.seed(k, 1)) * centres.shape[2] + cell.seed(k, 2);
        }
    }
}

__global__ void move_centres(View<i64, 2> sums, View<double, 2> centres, View<i64, 1> moved) {
    const int seed = global_x(), size = centres.shape[1];
    double distance = 0;
    if (seed < sums.shape[0] && sums(seed, size)) {
        for (int d = 0; d < size; ++d) {
            const double mean = double(sums(seed, d)) / double(sums(seed, size));
            if (d < 3) distance += fabs(mean - centres(seed, d));
            centres(seed, d) = mean, sums(seed, d) = 0;
        }
        sums(seed, size) = 0;
    }
    const i64 total = warp_sum(i64(distance * MOVEMENT_UNIT));
    if (threadIdx.x % 32 == 0 && total) atomic_add(moved(0), total);
}

#define INSTANTIATE(Word)                                                                                      \
    template __global__ void sum_members(View<const Word, 3>, View<const int, 2>, View<const double, 4>,       \
                                         View<const double, 1>, View<const i64, 1>, i64, View<i64, 4>);        \
    template __global__ void assign(View<const Word, 3>, View<const int, 2>, View<const double, 4>,            \
                                    View<const double, 1>, View<int, 3>);
INSTANTIATE(u16)
INSTANTIATE(u32)
