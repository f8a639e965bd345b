// Ellipsoids fitted by casting rays; rays.py has the method. A block takes one ellipsoid through every round, with a
// thread for each ray. Sums over the rays are made in the twin's order, so the two agree to the last bit.
#include "common.cuh"

constexpr int RAYS = 64, SEED_RAYS = 16, STEPS = 16, SUMS = 12, ROUNDS = 5;
constexpr double STEP = 0.1, STIFFNESS = 0.64, SMALLEST = 0.3, LARGEST = 2.4;
__constant__ double REACHES[ROUNDS] = {0.6, 0.5, 0.35, 0.25, 0.25}, QUORUMS[ROUNDS] = {0, 0.45, 0.55, 0.55, 0};
__constant__ int TERM[3][4] = {{3, 6, 7, 0}, {6, 4, 8, 1}, {7, 8, 5, 2}};

typedef View<const float, 3> Image;
typedef View<const double, 1> Scale;
typedef View<const double, 2> Directions;
typedef double Frame[3][4];

struct Point { double z, y, x; };
struct Edge { double offset, height; };

// The two voxels that a place lies between along one axis, and how far it is from the first.
struct Between {
    int low, high;
    float share;
    __device__ Between(float place, int size) {
        place = clamp(place, 0.0f, float(size - 1));
        low = min(int(place), max(size - 2, 0)), high = low + (size > 1), share = place - low;
    }
};

struct Ray {
    Point origin, step;
    __device__ Ray(const Frame& frame, const double* u, const Scale& scale) {
        const auto axis = [&](int k) {
            return (frame[k][0] * u[0] + frame[k][1] * u[1] + frame[k][2] * u[2]) * scale(k);
        };
        origin = {frame[0][3] * scale(0), frame[1][3] * scale(1), frame[2][3] * scale(2)};
        step = {axis(0), axis(1), axis(2)};
    }
    __device__ Point along(double t) const {
        return {origin.z + t * step.z, origin.y + t * step.y, origin.x + t * step.x};
    }
};

__device__ __forceinline__ double nearest(const Image& image, Point p) {
    const auto round = [&](double place, int axis) { return int(clamp(place, 0.0, image.shape[axis] - 1.0) + 0.5); };
    return image(round(p.z, 0), round(p.y, 1), round(p.x, 2));
}

__device__ __forceinline__ float sample(const Image& image, Point p) {
    const Between z(p.z, image.shape[0]), y(p.y, image.shape[1]), x(p.x, image.shape[2]);
    const auto row = [&](int k, int j) {
        return image(k, j, x.low) + x.share * (image(k, j, x.high) - image(k, j, x.low));
    };
    const auto plane = [&](int k) { return row(k, y.low) + y.share * (row(k, y.high) - row(k, y.low)); };
    const float first = plane(z.low);
    return first + z.share * (plane(z.high) - first);
}

__device__ __forceinline__ bool within(const Image& image, Point p) {
    const int* size = image.shape;
    return min(min(p.z, p.y), p.x) >= 0 && p.z <= size[0] - 1 && p.y <= size[1] - 1 && p.x <= size[2] - 1;
}

__device__ __forceinline__ Edge find_edge(const Image& image, const Ray& ray, double reach, float (&profile)[STEPS]) {
#pragma unroll
    for (int k = 0; k < STEPS; ++k) profile[k] = sample(image, ray.along(1 + STEP * (k - 7.5)));
    Edge edge{0, 0};
    float best = 0;
#pragma unroll
    for (int k = 2; k < STEPS - 2; ++k) {
        const float before = profile[k - 2] - profile[k], fall = profile[k - 1] - profile[k + 1];
        const float after = profile[k] - profile[k + 2];
        const double at = STEP * (k - 7.5);
        const float merit = fall * float(1 / (reach * reach + at * at));
        if (merit > best && fall >= before && fall > after)
            best = merit, edge = {STEP * (k - 7.5 + 0.5 * (before - after) / (before - 2.0 * fall + after)), fall};
    }
    if (!within(image, ray.along(1 + edge.offset))) edge.height = 0;
    return edge;
}

__global__ void size_seeds(Image image, Scale scale, Directions rays, View<double, 3> frames) {
    const int seed = global_x();
    if (seed >= frames.shape[0]) return;
    const Point p{frames(seed, 0, 3) * scale(0), frames(seed, 1, 3) * scale(1), frames(seed, 2, 3) * scale(2)};
    double total = nearest(image, p), last = 0, best = 1e-9, radius = 0, t = 0.3;
    for (int shell = 0; shell < 6; ++shell) {
        double ring[SEED_RAYS], mean = 0, spread = 0;
        u32 counted = 0;
#pragma unroll
        for (int i = 0; i < SEED_RAYS; ++i) {
            const Point point{p.z + t * rays(i, 0) * scale(0), p.y + t * rays(i, 1) * scale(1),
                              p.x + t * rays(i, 2) * scale(2)};
            ring[i] = nearest(image, point);
            if (within(image, point)) counted |= 1 << i, mean += ring[i];
        }
        const int count = __popc(counted);
        if (count == 0) break;
        mean /= count;
#pragma unroll
        for (int i = 0; i < SEED_RAYS; ++i)
            if (counted >> i & 1) spread += fabs(ring[i] - mean);
        const double evidence = total / max(shell, 1) - mean - spread / count;
        if (shell >= 2 && evidence > best) best = evidence, radius = 0.8 * t;
        total += last, last = mean, t *= 1.4;
    }
    for (int axis = 0; axis < 3; ++axis) frames(seed, axis, axis) = radius;
}

// Gauss-Jordan elimination by the whole block, with a thread for each row.
__device__ void solve(double (&system)[9][10]) {
    const int row = threadIdx.x;
    for (int pivot = 0; pivot < 9; ++pivot) {
        if (row == pivot) {
            const double inverse = 1 / system[pivot][pivot];
            for (int column = pivot; column < 10; ++column) system[pivot][column] *= inverse;
        }
        __syncthreads();
        if (row < 9 && row != pivot) {
            const double factor = system[row][pivot];
            for (int column = pivot; column < 10; ++column) system[row][column] -= factor * system[pivot][column];
        }
        __syncthreads();
    }
}

__device__ bool move(Frame& frame, const double (&system)[9][10], int first_axis) {
    double size = 0;
    for (int row = first_axis; row < 3; ++row) {
        const double z = frame[row][0], y = frame[row][1], x = frame[row][2];
        for (int k = 0; k < 4; ++k) {
            frame[row][k] += z * system[TERM[0][k]][9] + y * system[TERM[1][k]][9] + x * system[TERM[2][k]][9];
            size += frame[row][k] * frame[row][k] * (k < 3);
        }
    }
    size /= 3 - first_axis;
    return SMALLEST * SMALLEST < size && size < LARGEST * LARGEST;
}

__global__ void fit_ellipsoids(Image image, Scale scale, Directions rays, View<double, 3> frames) {
    __shared__ Frame frame;
    __shared__ double terms[RAYS][10], heights[RAYS], weights[RAYS], system[9][10];  // a tenth term is the offset
    const int index = blockIdx.x, i = threadIdx.x;
    if (i < 12) frame[i / 4][i % 4] = frames(index, i / 4, i % 4);
    for (int term = 0; term < 9; ++term) terms[i][term] = rays(i, term);
    __syncthreads();

    bool lost = false;
    for (int round = 0; round < ROUNDS && !lost; ++round) {
        float profile[STEPS];
        const double reach = REACHES[round];
        const Edge edge = find_edge(image, Ray(frame, terms[i], scale), reach, profile);
        terms[i][9] = edge.offset, heights[i] = edge.height;
        const int found = __syncthreads_count(edge.height > 0);
        double total = 1e-12, miss = edge.offset / reach;
        for (int j = 0; j < RAYS; ++j) total += heights[j];

        int agreeing = 0;
        for (int again = 0; again < 2; ++again) {
            const double trust = 1 / (1 + miss * miss);
            weights[i] = min(edge.height * found / total, 1.0) * trust * (again ? trust : 1.0);
            __syncthreads();
            for (int entry = i; entry < 90; entry += RAYS) {
                double sum = STIFFNESS * (entry % 11 == 0);
                for (int j = 0; j < RAYS; ++j) sum += weights[j] * (terms[j][entry / 10] * terms[j][entry % 10]);
                system[entry / 10][entry % 10] = sum;
            }
            __syncthreads();
            solve(system);
            miss = edge.offset;
            for (int term = 0; term < 9; ++term) miss -= terms[i][term] * system[term][9];
            agreeing = __syncthreads_count(edge.height > 0 && fabs(miss) < STEP);
            miss = 2 * miss / reach;
        }
        lost = agreeing < QUORUMS[round] * found ||
               __syncthreads_or(i == 0 && !move(frame, system, image.shape[0] == 1));
    }
    if (i < 12) frames(index, i / 4, i % 4) = lost && i % 4 < 3 ? 0 : frame[i / 4][i % 4];
}

__device__ __forceinline__ double cofactor(const Frame& frame, const double* u, int row) {
    const double *a = frame[(row + 1) % 3], *b = frame[(row + 2) % 3];
    return u[0] * (a[1] * b[2] - a[2] * b[1]) + u[1] * (a[2] * b[0] - a[0] * b[2]) + u[2] * (a[0] * b[1] - a[1] * b[0]);
}

__global__ void survey(Image image, Scale scale, Directions rays, View<const double, 3> frames,
                       Image noise, View<double, 2> sums, View<float, 2> relief) {
    __shared__ Frame frame;
    __shared__ double table[RAYS][SUMS];
    const int index = blockIdx.x, i = threadIdx.x;
    if (i < 12) frame[i / 4][i % 4] = frames(index, i / 4, i % 4);
    for (int k = 0; k < SUMS; ++k) table[i][k] = 0;
    __syncthreads();

    const double* u = &rays(i, 0);
    const Ray ray(frame, u, scale);
    const Point p = ray.along(1.0);
    if (within(image, p)) {
        float profile[STEPS];
        const Edge edge = find_edge(image, ray, 0.25, profile);
        const double dz = 0.15 * scale(0), dy = 0.15 * scale(1), dx = 0.15 * scale(2);
        const double gz = sample(image, {p.z - dz, p.y, p.x}) - sample(image, {p.z + dz, p.y, p.x});
        const double gy = sample(image, {p.z, p.y - dy, p.x}) - sample(image, {p.z, p.y + dy, p.x});
        const double gx = sample(image, {p.z, p.y, p.x - dx}) - sample(image, {p.z, p.y, p.x + dx});
        const double nz = cofactor(frame, u, 0), ny = cofactor(frame, u, 1), nx = cofactor(frame, u, 2);
        const double length2 = nz * nz + ny * ny + nx * nx, upright = nz * nz / length2;
        const double slope = (gz * nz + gy * ny + gx * nx) / sqrt(length2);
        const double far = min(profile[12], profile[14]);
        double inside = 0, inside2 = 0;
#pragma unroll
        for (int k = 0; k < 5; ++k) inside += 0.2 * profile[k], inside2 += 0.2 * profile[k] * profile[k];
        const double clear = profile[14] - profile[10] < 0.2 * (inside - profile[10]);
        const double axial = clear * (upright * upright), lateral = clear * (1 - upright * upright);
        const double values[SUMS] = {
            1.0,
            slope / sqrt(gz * gz + gy * gy + gx * gx + 1e-18),
            (edge.height > 0) / (1 + 100 * edge.offset * edge.offset),
            inside,
            inside2,
            0.5 * (profile[10] + profile[11]),
            0.5 * (nearest(noise, ray.along(0.6)) + nearest(noise, ray.along(1.4))),
            slope,
            lateral,
            lateral * far,
            axial,
            axial * far,
        };
#pragma unroll
        for (int k = 0; k < SUMS; ++k) table[i][k] = values[k];
        relief(index, i) = (edge.height > 0) * edge.offset / (1 + 16 * edge.offset * edge.offset);
    }
    __syncthreads();
    if (i < SUMS)
        for (int j = 0; j < RAYS; ++j) sums(index, i) += table[j][i];
}
