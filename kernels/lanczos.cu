// Leading principal components; lanczos.py has the method. A block takes one combination from start to end, so a
// whole batch is one launch. Its warps share out the dot products, and its threads the sites. All combinations read
// the same few megabytes of columns, which stay in the L2 cache.
#include "common.cuh"

constexpr int THREADS = 256, WARPS = THREADS / 32, UNFINISHED = -1;
constexpr double EXHAUSTED = 1e-14;

// Row i of a times row j of b, by one warp, in every lane.
template <typename A>
__device__ __forceinline__ double dot(const A& a, int i, const View<double, 2>& b, int j) {
    double total = 0;
    for (int site = threadIdx.x % 32; site < b.shape[1]; site += 32) total += a(i, site) * b(j, site);
    return warp_sum(total);
}

// Implicit QL, by one warp. Lane 0 finds a sweep's rotations; then each lane applies them to its own columns.
__device__ void diagonalise(View<double, 1> values, View<double, 1> beside, int size, View<double, 2> rotations,
                            View<double, 2> vectors) {
    const int lane = threadIdx.x;
    for (int j = lane; j < size; j += 32)
        for (int i = 0; i < size; ++i) vectors(i, j) = i == j;
    if (lane == 0) beside(size - 1) = 0;
    for (int low = 0; low < size; ++low) {
        for (int sweep = 0; sweep < 60; ++sweep) {
            int high = low;
            if (lane == 0)
                while (fabs(beside(high)) > 1e-16 * (fabs(values(high)) + fabs(values(min(high + 1, size - 1)))))
                    ++high;
            high = __shfl_sync(FULL_WARP, high, 0);
            if (high == low) break;
            if (lane == 0) {
                double g = (values(low + 1) - values(low)) / (2 * beside(low));
                g = values(high) - values(low) + beside(low) / (g + copysign(sqrt(g * g + 1), g));
                double sine = 1, cosine = 1, shift = 0;
                for (int i = high - 1; i >= low; --i) {
                    const double f = sine * beside(i), b = cosine * beside(i);
                    double r = beside(i + 1) = sqrt(f * f + g * g);
                    rotations(0, i) = sine = r > 0 ? f / r : 0;
                    rotations(1, i) = cosine = r > 0 ? g / r : 1;
                    g = values(i + 1) - shift;
                    r = (values(i) - g) * sine + 2 * cosine * b;
                    shift = sine * r;
                    values(i + 1) = g + shift;
                    g = cosine * r - b;
                }
                values(low) -= shift;
                beside(low) = g;
                beside(high) = 0;
            }
            __syncwarp();
            for (int j = lane; j < size; j += 32) {
                double lower = vectors(high, j);
                for (int i = high - 1; i >= low; --i) {
                    const double sine = rotations(0, i), cosine = rotations(1, i), upper = vectors(i, j);
                    vectors(i + 1, j) = sine * upper + cosine * lower;
                    lower = cosine * upper - sine * lower;
                }
                vectors(low, j) = lower;
            }
            __syncwarp();
        }
    }
    __syncwarp();
}

// Puts the largest eigenvalues' places in `order`, up to the highest level, and counts those for each level.
__device__ int wanted(View<double, 1> values, int size, double total, View<const double, 1> levels,
                      View<int, 1> order, View<int, 1> counts) {
    int found = 0;
    double explained = 0;
    for (int i = 0; i < size; ++i) order(i) = i;
    for (int level = 0; level < levels.shape[0]; ++level) {
        while (found < size && explained <= levels(level) * total) {
            for (int i = found + 1; i < size; ++i) {
                const int other = order(i);
                if (values(other) > values(order(found))) order(i) = order(found), order(found) = other;
            }
            explained += values(order(found++));
        }
        counts(level) = found;
    }
    return found;
}

__global__ void __launch_bounds__(THREADS, 2)
    lanczos(View<const double, 2> columns, View<const int, 3> spans, View<const double, 1> totals,
            View<const double, 1> mixture, View<const double, 1> levels, double tolerance, int steps,
            View<double, 2> scratch, View<double, 3> scores, View<int, 2> counts) {
    const int item = blockIdx.x, thread = threadIdx.x, warp = thread / 32, lane = thread % 32;
    const int room = scores.shape[1], sites = scores.shape[2], channels = spans.shape[1];
    const double total = totals(item), enough = levels(levels.shape[0] - 1) * total;

    const View<double, 2> basis{&scratch(item, 0), {steps + 1, sites}};
    const View<double, 2> vectors{basis.data + (steps + 1) * sites, {steps, steps}};
    const View<double, 2> rotations{vectors.data + steps * steps, {2, steps}};
    const View<double, 1> diagonal{rotations.data + 2 * steps, {steps}}, lengths{diagonal.data + steps, {steps}};
    const View<double, 1> values{lengths.data + steps, {steps}}, beside{values.data + steps, {steps}};
    const View<int, 1> order{(int*)(beside.data + steps), {steps}};
    const int used = beside.data + 2 * steps - basis.data;
    const View<double, 1> weights{basis.data + used, {scratch.shape[1] - used}};
    __shared__ int found;
    __shared__ bool converged;

    // Row `row` of the basis becomes the columns' sum under `weights`.
    const auto combine = [&](int row) {
        __syncthreads();
        for (int site = thread; site < sites; site += THREADS) {
            double sum = 0;
            for (int channel = 0, at = 0; channel < channels; ++channel)
                for (int j = spans(item, channel, 0), end = spans(item, channel, 1); j < end; ++j)
                    sum += weights(at++) * columns(j, site);
            basis(row, site) = sum;
        }
        __syncthreads();
    };
    // Each column's weight becomes its product with row `row` of the basis; for row -1, its part in the mixture.
    const auto weigh = [&](int row) {
        for (int channel = 0, at = 0; channel < channels; ++channel) {
            const int first = spans(item, channel, 0), width = spans(item, channel, 1) - first;
            for (int j = warp; j < width; j += WARPS) {
                const double weight = row < 0 ? mixture(first + j) : dot(columns, first + j, basis, row);
                if (lane == 0) weights(at + j) = weight;
            }
            at += width;
        }
    };

    weigh(-1);
    combine(0);
    double length = sqrt(dot(basis, 0, basis, 0)), trace = 0;
    int size = 0, check = steps;
    bool done = length == 0;
    while (!done && size < steps) {
        __syncthreads();
        for (int site = thread; site < sites; site += THREADS) basis(size, site) *= 1 / length;
        __syncthreads();
        weigh(size);
        combine(++size);

        // Classical Gram-Schmidt, twice, takes all its dot products at once and is as exact as the twin's.
        double own = 0;
        for (int pass = 0; pass < 2; ++pass) {
            for (int j = warp; j < size; j += WARPS) {
                const double overlap = dot(basis, j, basis, size);
                if (lane == 0) values(j) = overlap;
            }
            __syncthreads();
            own += values(size - 1);
            for (int site = thread; site < sites; site += THREADS) {
                double rest = basis(size, site);
                for (int j = 0; j < size; ++j) rest -= values(j) * basis(j, site);
                basis(size, site) = rest;
            }
            __syncthreads();
        }
        length = sqrt(dot(basis, size, basis, size));
        if (thread == 0) diagonal(size - 1) = own, lengths(size - 1) = length;
        trace += own;
        if (check == steps && trace > enough) check = size + 1 + int(-log10(tolerance) / 2);
        done = length <= EXHAUSTED * total;
        if (!done && size != min(check, steps)) continue;

        if (warp == 0) {
            if (lane == 0)
                for (int j = 0; j < size; ++j) values(j) = diagonal(j), beside(j) = lengths(j);
            diagonalise(values, beside, size, rotations, vectors);
        }
        if (thread == 0) {
            found = wanted(values, size, total, levels, order, {&counts(item, 0), {counts.shape[1]}});
            double error = 0;
            for (int j = 0; j < found; ++j)
                error = fmax(error, length * fabs(vectors(order(j), size - 1)) / values(order(j)));
            converged = trace > enough && error <= tolerance;
        }
        __syncthreads();
        done = done || converged;
        check = size + 2 + size / 8;
    }

    if (!done || !size || found > room) {
        for (int level = thread; level < counts.shape[1]; level += THREADS) counts(item, level) = size ? UNFINISHED : 0;
        return;
    }
    for (int site = thread; site < sites; site += THREADS) {
        for (int component = 0; component < found; ++component) {
            double sum = 0;
            for (int j = 0; j < size; ++j) sum += vectors(order(component), j) * basis(j, site);
            scores(item, component, site) = sum;
        }
    }
}
