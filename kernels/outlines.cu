// Pieces of nuclei into a label image; outlines.py has the layout. A block paints one piece's box.
#include "common.cuh"

constexpr int ID_BITS = 22, FORM = 27;
constexpr float LOWEST = -0.3f, HIGHEST = 0.5f, STRIDE = 0.15f, FARTHEST = 2.5f;

__device__ __forceinline__ float interpolate(const View<const float, 3>& image, const float (&place)[3]) {
    int low[3], high[3];
    float share[3];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        const int size = image.shape[axis];
        const float within = clamp(place[axis], 0.0f, float(size - 1));
        low[axis] = min(int(within), max(size - 2, 0)), high[axis] = low[axis] + (size > 1);
        share[axis] = within - low[axis];
    }
    const auto mix = [&](int axis, float first, float second) { return first + share[axis] * (second - first); };
    const auto row = [&](int z, int y) { return mix(2, image(z, y, low[2]), image(z, y, high[2])); };
    const auto plane = [&](int z) { return mix(1, row(z, low[1]), row(z, high[1])); };
    return mix(0, plane(low[0]), plane(high[0]));
}

__global__ void paint_outlines(View<const float, 2> forms, View<const int, 2> boxes, View<const float, 3> image,
                               View<const float, 1> place, View<int, 3> words) {
    __shared__ float f[FORM];
    const int index = blockIdx.x;
    if (threadIdx.x < FORM) f[threadIdx.x] = forms(index, threadIdx.x);
    __syncthreads();

    const float gain = f[17], by_height = f[22], reach = f[23];
    const int z0 = boxes(index, 0), y0 = boxes(index, 1), x0 = boxes(index, 2);
    const int depth = boxes(index, 3) - z0, height = boxes(index, 4) - y0, width = boxes(index, 5) - x0;
    for (int i = threadIdx.x; i < depth * height * width; i += blockDim.x) {
        const int z = z0 + i / (height * width), y = y0 + i / width % height, x = x0 + i % width;
        const auto to_ball = [&](int k) { return f[k] * z + f[k + 1] * y + f[k + 3] + f[k + 2] * x; };
        float a = to_ball(0), b = to_ball(4), c = to_ball(8);
        const float r = sqrtf(a * a + b * b + c * c + 1e-12f), inverse = 1 / r;
        a *= inverse, b *= inverse, c *= inverse;
        const float shape = f[18] + f[19] * a + f[20] * (a * a) + f[21] * r;
        const float level = f[12] + f[13] * a + f[14] * b + f[15] * c + f[16] * (a * a);
        bool inside = r < reach && shape + by_height * HIGHEST > 0;
        if (inside && !(shape + by_height * LOWEST > 0)) {
            float way = r;
            do {
                const auto back = [&](int axis, int voxel) {
                    return (f[24 + axis] + way / r * (voxel - f[24 + axis])) * place(axis) + place(3 + axis);
                };
                const float point[3] = {back(0, z), back(1, y), back(2, x)};
                inside = shape + by_height * ((interpolate(image, point) - level) * gain) > 0;
                way -= STRIDE;
            } while (inside && way > 1);
        }
        if (inside) atomicMax(&words(z, y, x), int(200 * (FARTHEST - r)) << ID_BITS | boxes(index, 6));
    }
}
