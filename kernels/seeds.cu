// The spheres from which ellipsoids are grown, with a thread for each seed; seeds.py has the definition.
#include "common.cuh"

constexpr int RAYS = 16;
constexpr float LEAST_SIGNAL = 2;

__global__ void size_seeds(Image image, View<const float, 1> scale, View<const float, 2> rays, View<float, 3> frames,
                           Image noise, View<const float, 1> least, View<const int, 1> cells, View<i64, 1> strongest) {
    const int seed = global_x();
    if (seed >= frames.shape[0]) return;
    const Point p{frames(seed, 0, 3) * scale(0), frames(seed, 1, 3) * scale(1), frames(seed, 2, 3) * scale(2)};
    float total = nearest(image, p), last = 0, best = 1e-9f, radius = 0, t = 0.3f, rough = 0;
    int met = 0;
    for (int shell = 0; shell < 6; ++shell) {
        float ring[RAYS], mean = 0, spread = 0;
        u32 counted = 0;
#pragma unroll
        for (int i = 0; i < RAYS; ++i) {
            const Point point{p.z + t * rays(i, 0) * scale(0), p.y + t * rays(i, 1) * scale(1),
                              p.x + t * rays(i, 2) * scale(2)};
            ring[i] = nearest(image, point);
            if (!within(image, point)) continue;
            counted |= 1 << i, mean += ring[i];
            if (shell == 1) rough += nearest(noise, point), ++met;
        }
        const int count = __popc(counted);
        if (count == 0) break;
        mean /= count;
#pragma unroll
        for (int i = 0; i < RAYS; ++i)
            if (counted >> i & 1) spread += fabsf(ring[i] - mean);
        const float contrast = total / max(shell, 1) - mean, evidence = contrast - 0.8f * spread / count;
        if (shell >= 2 && evidence > best && contrast > least(seed) && contrast * met > LEAST_SIGNAL * rough)
            best = evidence, radius = 0.8f * t;
        total += last, last = mean, t *= 1.4f;
    }
    for (int axis = 0; axis < 3; ++axis) frames(seed, axis, axis) = radius;
    if (radius) atomicMax(&strongest(cells(seed)), i64(__float_as_int(best)) << 32 | seed);
}
