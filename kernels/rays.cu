// Ellipsoids fitted by casting rays; rays.py has the method. A block takes one ellipsoid through every round, with a
// thread for each ray. Sums over the rays are made in the twin's order, so the two agree to the last bit.
#include "common.cuh"

constexpr int RAYS = 64, STEPS = 16, CORE = 4, SUMS = 10, ROUNDS = 4;
constexpr float STEP = 0.1f, SURFACE = 7.5f, NEAR = 0.25f, STIFFNESS = 0.01f;
constexpr float NEAR_THE_SURFACE = 0.2f, MOST_BLUR = 0.3f, BLUR_BY_FALL = 0.2 / 2.5066282746310002;
constexpr float SMALLEST2 = 0.3 * 0.3, LARGEST2 = 2.4 * 2.4;
__constant__ int COUNTS[ROUNDS] = {32, 32, 32, RAYS};
__constant__ float REACHES[ROUNDS] = {0.6f, 0.5f, 0.35f, 0.25f}, QUORUMS[ROUNDS] = {0, 0.4f, 0.5f, 0.5f};
__constant__ int TERM[3][4] = {{3, 6, 7, 0}, {6, 4, 8, 1}, {7, 8, 5, 2}};

typedef View<const float, 1> Scale;
typedef View<const float, 2> Directions;
typedef float Frame[3][4];

struct Edge { float offset, fall, level, contrast; };

struct Ray {
    Point origin, step;
    __device__ Ray(const Frame& frame, const float* u, const Scale& scale) {
        const auto axis = [&](int k) {
            return (frame[k][0] * u[0] + frame[k][1] * u[1] + frame[k][2] * u[2]) * scale(k);
        };
        origin = {frame[0][3] * scale(0), frame[1][3] * scale(1), frame[2][3] * scale(2)};
        step = {axis(0), axis(1), axis(2)};
    }
    __device__ Point along(float t) const {
        return {origin.z + t * step.z, origin.y + t * step.y, origin.x + t * step.x};
    }
};

// The values along this thread's ray, which is one of the block's first `count`. The whole block must call it.
__device__ __forceinline__ void cast(const Image& image, const Ray& ray, int count, float spots_kept,
                                     float (&profile)[STEPS]) {
    __shared__ float cores[RAYS];
    const int i = threadIdx.x;
#pragma unroll
    for (int k = 0; k < STEPS; ++k) profile[k] = i < count ? sample(image, ray.along(1 + STEP * (k - SURFACE))) : 0;
    if (spots_kept >= 1) return;
    float usual = 0;
    for (int again = 0; again < 2; ++again) {
        float core = 0, total = 0;
#pragma unroll
        for (int k = 0; k < CORE; ++k) core += again ? min(profile[k], usual) : profile[k];
        cores[i] = core;
        __syncthreads();
        for (int j = 0; j < count; ++j) total += cores[j];
        __syncthreads();
        usual = total / (CORE * count);
    }
#pragma unroll
    for (int k = 0; k < STEPS; ++k) profile[k] = min(profile[k], usual + spots_kept * (profile[k] - usual));
}

__device__ __forceinline__ Edge find_edge(const Image& image, const Ray& ray, float reach,
                                          const float (&profile)[STEPS]) {
    Edge edge{0, 0, profile[0], profile[0] - profile[4]};
    float best = 0;
    int sample_k = 0;
#pragma unroll
    for (int k = 2; k < STEPS - 2; ++k) {
        const float before = profile[k - 2] - profile[k], fall = profile[k - 1] - profile[k + 1];
        const float after = profile[k] - profile[k + 2];
        const float at = STEP * (k - SURFACE);
        const float merit = fall * float(1 / (reach * reach + at * at));
        if (merit > best && fall >= before && fall > after) {
            const float offset = STEP * (k - SURFACE + 0.5f * (before - after) / ((before - fall) + (after - fall)));
            best = merit, sample_k = k, edge = {offset, fall, profile[k], 0};
            edge.contrast = profile[k < 4 ? 0 : k - 4] - profile[k + 4 < STEPS ? k + 4 : STEPS - 1];
        }
    }
    if (!within(image, ray.along(1 + edge.offset))) edge.fall = 0;
    edge.level -= 0.5f * edge.fall * (edge.offset / STEP + SURFACE - sample_k);
    return edge;
}

// Gauss-Jordan elimination by the whole block, with a thread for each row.
__device__ void solve(float (&system)[9][10]) {
    const int row = threadIdx.x;
    for (int pivot = 0; pivot < 9; ++pivot) {
        if (row == pivot) {
            const float inverse = 1 / system[pivot][pivot];
            for (int column = pivot; column < 10; ++column) system[pivot][column] *= inverse;
        }
        __syncthreads();
        if (row < 9 && row != pivot) {
            const float factor = system[row][pivot];
            for (int column = pivot; column < 10; ++column) system[row][column] -= factor * system[pivot][column];
        }
        __syncthreads();
    }
}

__device__ bool move(Frame& frame, const float (&system)[9][10], int first_axis) {
    float size = 0;
    for (int row = first_axis; row < 3; ++row) {
        const float z = frame[row][0], y = frame[row][1], x = frame[row][2];
        for (int k = 0; k < 4; ++k) {
            frame[row][k] += z * system[TERM[0][k]][9] + y * system[TERM[1][k]][9] + x * system[TERM[2][k]][9];
            size += frame[row][k] * frame[row][k] * (k < 3);
        }
    }
    size /= 3 - first_axis;
    return SMALLEST2 < size && size < LARGEST2;
}

__global__ void fit_ellipsoids(Image image, Scale scale, Directions rays, View<float, 3> frames, float spots_kept) {
    __shared__ Frame frame;
    __shared__ float terms[RAYS][10], falls[RAYS], weights[RAYS], system[9][10];  // a tenth term is the offset
    const int index = blockIdx.x, i = threadIdx.x;
    if (i < 12) frame[i / 4][i % 4] = frames(index, i / 4, i % 4);
    for (int term = 0; term < 9; ++term) terms[i][term] = rays(i, term);
    __syncthreads();

    bool lost = frame[2][2] == 0;
    for (int round = 0; round < ROUNDS && !lost; ++round) {
        float profile[STEPS];
        const float reach = REACHES[round];
        const int count = COUNTS[round];
        const Ray ray(frame, terms[i], scale);
        cast(image, ray, count, spots_kept, profile);
        const Edge edge = i < count ? find_edge(image, ray, reach, profile) : Edge{};
        terms[i][9] = edge.offset, falls[i] = edge.fall;
        const int found = __syncthreads_count(edge.fall > 0);
        float total = 1e-12f, miss = edge.offset / reach;
        for (int j = 0; j < count; ++j) total += falls[j];

        int agreeing = 0;
        for (int again = 0; again < 2; ++again) {
            const float robust = 1 / (1 + miss * miss);
            weights[i] = min(edge.fall * found / total, 1.0f) * robust * (again ? robust : 1.0f);
            __syncthreads();
            for (int entry = i; entry < 90; entry += RAYS) {
                float sum = entry % 11 ? 0 : STIFFNESS * count;
                for (int j = 0; j < count; ++j) sum += weights[j] * (terms[j][entry / 10] * terms[j][entry % 10]);
                system[entry / 10][entry % 10] = sum;
            }
            __syncthreads();
            solve(system);
            miss = edge.offset;
            for (int term = 0; term < 9; ++term) miss -= terms[i][term] * system[term][9];
            agreeing = __syncthreads_count(edge.fall > 0 && fabsf(miss) < STEP);
            miss = 2 * miss / reach;
        }
        lost = agreeing < QUORUMS[round] * found ||
               __syncthreads_or(i == 0 && !move(frame, system, image.shape[0] == 1));
    }
    if (i < 12) frames(index, i / 4, i % 4) = lost && i % 4 < 3 ? 0 : frame[i / 4][i % 4];
}

__device__ __forceinline__ float cofactor(const Frame& frame, const float* u, int row) {
    const float *a = frame[(row + 1) % 3], *b = frame[(row + 2) % 3];
    return u[0] * (a[1] * b[2] - a[2] * b[1]) + u[1] * (a[2] * b[0] - a[0] * b[2]) + u[2] * (a[0] * b[1] - a[1] * b[0]);
}

__global__ void survey(Image image, Scale scale, Directions rays, View<const float, 3> frames, float spots_kept,
                       Image noise, View<float, 2> sums) {
    __shared__ Frame frame;
    __shared__ float table[RAYS][SUMS];
    const int index = blockIdx.x, i = threadIdx.x;
    if (i < 12) frame[i / 4][i % 4] = frames(index, i / 4, i % 4);
    for (int k = 0; k < SUMS; ++k) table[i][k] = 0;
    __syncthreads();
    if (frame[2][2] == 0) return;

    const float* u = &rays(i, 0);
    const Ray ray(frame, u, scale);
    const Point p = ray.along(1.0f);
    float profile[STEPS];
    cast(image, ray, RAYS, spots_kept, profile);
    if (within(image, p)) {
        const Edge edge = find_edge(image, ray, NEAR, profile);
        const float dz = 0.15f * scale(0), dy = 0.15f * scale(1), dx = 0.15f * scale(2);
        const float gz = sample(image, {p.z - dz, p.y, p.x}) - sample(image, {p.z + dz, p.y, p.x});
        const float gy = sample(image, {p.z, p.y - dy, p.x}) - sample(image, {p.z, p.y + dy, p.x});
        const float gx = sample(image, {p.z, p.y, p.x - dx}) - sample(image, {p.z, p.y, p.x + dx});
        const float nz = cofactor(frame, u, 0), ny = cofactor(frame, u, 1), nx = cofactor(frame, u, 2);
        const float slope = (gz * nz + gy * ny + gx * nx) / sqrtf(nz * nz + ny * ny + nx * nx);
        const float core = nearest(image, ray.origin);
        const float outside = 0.5f * (profile[10] + min(profile[9], profile[11])) - core;
        float inside = 0, inside2 = 0;
#pragma unroll
        for (int k = 0; k < 5; ++k) {
            const float value = profile[k] - core;
            inside += 0.2f * value, inside2 += 0.2f * value * value;
        }
        const float values[SUMS] = {
            1,
            slope / sqrtf(gz * gz + gy * gy + gx * gx + 1e-18f),
            (edge.fall > 0) / (1 + 100 * edge.offset * edge.offset),
            inside,
            inside2,
            outside,
            (inside - outside) * (inside - outside),
            core,
            0.5f * nearest(noise, ray.along(0.6f)) + 0.5f * nearest(noise, ray.along(1.4f)),
            slope,
        };
#pragma unroll
        for (int k = 0; k < SUMS; ++k) table[i][k] = values[k];
    }
    __syncthreads();
    if (i < SUMS)
        for (int j = 0; j < RAYS; ++j) sums(index, i) += table[j][i];
}

__global__ void trace_edges(Image image, Scale scale, Directions rays, View<const float, 3> frames,
                            View<float, 2> traced) {
    __shared__ Edge edges[RAYS];
    __shared__ float weights[RAYS], usual;
    const int index = blockIdx.x, i = threadIdx.x;
    float profile[STEPS];
    const Ray ray((const Frame&)frames(index, 0, 0), &rays(i, 0), scale);
    cast(image, ray, RAYS, 1, profile);
    const Edge edge = find_edge(image, ray, NEAR, profile);
    edges[i] = edge;
    const int found = __syncthreads_count(edge.fall > 0);
    int rank = 0;
    for (int j = 0; j < RAYS; ++j) rank += edges[j].fall < edge.fall || (edges[j].fall == edge.fall && j < i);
    if (rank == RAYS - 1 - found / 2) usual = edge.fall + 1e-12f;
    __syncthreads();
    const float ratio = edge.fall / usual + 1e-6f, far = edge.offset / NEAR_THE_SURFACE;
    weights[i] = min(ratio, 1 / (ratio * ratio)) / (1 + far * far);
    __syncthreads();
    if (i) return;

    float total = 0, offset = 0, fall = 0, level = 0, contrast = 0;
    for (int j = 0; j < RAYS; ++j) {
        total += weights[j], offset += weights[j] * edges[j].offset, fall += weights[j] * edges[j].fall;
        level += weights[j] * edges[j].level, contrast += weights[j] * edges[j].contrast;
    }
    fall = max(fall / total, 1e-9f), contrast = max(contrast / total, fall);
    const float blur = min(BLUR_BY_FALL * contrast / fall, MOST_BLUR);
    const float shift = blur * blur * (image.shape[0] == 1 ? 0.5f : 1.0f);
    traced(index, 0) = 1 + offset / total + shift, traced(index, 2) = contrast;
    traced(index, 1) = level / total - shift * fall / (2 * STEP);
}

__global__ void sample_frames(Image image, Scale scale, Directions ball, View<const float, 3> frames,
                              View<float, 2> values) {
    const int index = blockIdx.x;
    for (int n = threadIdx.x; n < ball.shape[0]; n += blockDim.x)
        values(index, n) = sample(image, Ray((const Frame&)frames(index, 0, 0), &ball(n, 0), scale).along(1));
}
