// Registration's work on strips of tiles; strips.py describes it.
#include "common.cuh"

constexpr int TILE = 32, MARGIN = 6, FAINT = 16;
constexpr float G0 = 0.40261995f, G1 = 0.24420134f, G2 = 0.054488685f, UNIT = 16384.0f;

typedef View<const int, 2> Sizes;

template <typename T>
__global__ void cut_grey(View<const T, 3> tile, int y0, int x0, int height, int width, View<float, 2> out) {
    const int y = global_y(), x = global_x();
    if (y >= height || x >= width) return;
    const auto at = [&](int channel) { return float(tile(y0 + y, x0 + x, channel)); };
    out(y, x) = tile.shape[2] == 3 ? 0.299f * at(0) + 0.587f * at(1) + 0.114f * at(2) : at(0);
}

template __global__ void cut_grey<u8>(View<const u8, 3>, int, int, int, int, View<float, 2>);
template __global__ void cut_grey<u16>(View<const u16, 3>, int, int, int, int, View<float, 2>);
template __global__ void cut_grey<float>(View<const float, 3>, int, int, int, int, View<float, 2>);

__device__ __forceinline__ int mirrored(int index, int size) { return max(size - 1 - abs(size - 1 - abs(index)), 0); }

// Calls visit(y, x) for this thread's share of a rectangle, and waits for the block's other threads.
template <typename Visit>
__device__ __forceinline__ void each_of(int height, int width, Visit visit) {
    for (int i = thread_rank(); i < height * width; i += block_size()) visit(i / width, i % width);
    __syncthreads();
}

// A block takes a square of a strip, and filters it an axis at a time in shared memory.
__global__ void band_pass(View<const float, 3> greys, Sizes sizes, View<const float, 1> scales, View<float, 3> out) {
    __shared__ float lines[TILE + 8][TILE + 2 * MARGIN], smooth[TILE + 8][TILE + 8];
    const int k = blockIdx.z, height = sizes(k, 0), width = sizes(k, 1), y0 = blockIdx.y * TILE, x0 = blockIdx.x * TILE;
    if (y0 >= height || x0 >= width) return;
    each_of(TILE + 8, TILE + 2 * MARGIN, [&](int y, int x) {
        const auto at = [&](int dy) { return greys(k, mirrored(y0 + y - 4 + dy, height), mirrored(x0 + x - MARGIN, width)); };
        lines[y][x] = G2 * (at(-2) + at(2)) + G1 * (at(-1) + at(1)) + G0 * at(0);
    });
    each_of(TILE + 8, TILE + 8, [&](int y, int x) {
        smooth[y][x] = G2 * (lines[y][x] + lines[y][x + 4]) + G1 * (lines[y][x + 1] + lines[y][x + 3]) + G0 * lines[y][x + 2];
    });
    each_of(TILE, TILE + 8, [&](int y, int x) {
        float total = 0;  // in the order in which the twin's ring of nine rows holds them
        for (int step = 0; step < 9; ++step) total += smooth[y + (step + 9 - (y0 + y) % 9) % 9][x];
        lines[y][x] = total;
    });
    each_of(TILE, TILE, [&](int y, int x) {
        float total = 0;
        for (int step = 0; step < 9; ++step) total += lines[y][x + step];
        if (y0 + y < height && x0 + x < width)
            out(k, y0 + y, x0 + x) = (smooth[y + 4][x + 4] - total * float(1.0 / 81)) * scales(k);
    });
}

// A block takes a strip.
__global__ void median_magnitudes(View<const float, 3> strips, Sizes sizes, View<float, 1> medians) {
    __shared__ int below[31];
    const int k = blockIdx.x, columns = (sizes(k, 1) + 2) / 3, count = (sizes(k, 0) + 2) / 3 * columns;
    if (threadIdx.x < 31) below[threadIdx.x] = 0;
    __syncthreads();
    int median = 0;
    for (int place = 30; place >= 0; --place) {
        const int trial = median | 1 << place;
        int own = 0;
        for (int i = threadIdx.x; i < count; i += blockDim.x)
            own += __float_as_int(fabsf(strips(k, i / columns * 3, i % columns * 3))) < trial;
        if (own) atomicAdd(&below[place], own);
        __syncthreads();
        if (below[place] <= count / 2) median = trial;
    }
    if (threadIdx.x == 0) medians(k) = __int_as_float(median);
}

// A thread takes a column.
__global__ void compress(View<float, 3> strips, Sizes sizes, View<const float, 1> levels, View<int, 3> squares) {
    const int k = blockIdx.y, x = global_x();
    if (x >= sizes(k, 1)) return;
    int total = squares(k, 0, x) = 0;
    for (int y = 0; y < sizes(k, 0); ++y) {
        const float value = strips(k, y, x) /= fabsf(strips(k, y, x)) + levels(k);
        squares(k, y + 1, x) = total += int(value * value * UNIT + 0.5f);
    }
}

// A thread takes a row of shifts.
__global__ void score_shifts(View<const float, 3> products, View<const int, 3> squares, View<const int, 3> other_squares,
                             View<const int, 3> layouts, View<float, 3> scores) {
    const int k = blockIdx.y, row = global_x();
    if (row >= layouts(k, 3, 0)) return;
    const int width = layouts(k, 0, 1), other_width = layouts(k, 1, 1), first_x = layouts(k, 2, 1);
    const int dy = layouts(k, 2, 0) + row, top = max(dy, 0), bottom = min(dy + layouts(k, 1, 0), layouts(k, 0, 0));
    const auto own = [&](int x) { return squares(k, bottom, x) - squares(k, top, x); };
    const auto other = [&](int x) { return other_squares(k, bottom - dy, x) - other_squares(k, top - dy, x); };
    i64 energy = 0, other_energy = 0;
    for (int x = max(first_x, 0); x < min(first_x + other_width, width); ++x) energy += own(x), other_energy += other(x - first_x);
    for (int column = 0; column < layouts(k, 3, 1); ++column) {
        const int dx = first_x + column;
        const i64 count = (bottom - top) * (min(dx + other_width, width) - max(dx, 0));
        const float both = float(energy + FAINT * count) * float(other_energy + FAINT * count);
        const float product = products(k, dy + products.shape[1] * (dy < 0), dx + products.shape[2] * (dx < 0));
        scores(k, row, column) = product * UNIT * sqrtf(float(count) / both);
        if (dx < 0) other_energy += other(-dx - 1);
        else energy -= own(dx);
        if (dx + other_width < width) energy += own(dx + other_width);
        else other_energy -= other(width - dx - 1);
    }
}
