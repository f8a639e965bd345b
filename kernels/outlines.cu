// Pieces of nuclei into a label image; outlines.py has the layout. A block paints the box around one piece.
#include "common.cuh"

constexpr int ID_BITS = 22;
constexpr float CORE = 0.7f, HIGHEST = 0.5f, STRIDE = 0.15f, FARTHEST = 2.5f;

struct Form { float to_ball[3][3], centre[3], half[3], margin, upwards, axial, by_r, by_height, reach; };

__global__ void paint_outlines(View<const float, 2> forms, View<const float, 2> traced, View<const int, 1> ids,
                               Image image, View<const float, 1> place, View<int, 3> words) {
    const int index = blockIdx.x;
    const Form f = (const Form&)forms(index, 0);
    const float size = traced(index, 0), level = traced(index, 1), gain = f.by_height / traced(index, 2);
    const float limit = f.reach * size, shrink = 1 / size;
    const auto first = [&](int axis) { return max(int(f.centre[axis] - limit * f.half[axis]), 0); };
    const auto extent = [&](int axis) {
        return max(min(int(f.centre[axis] + limit * f.half[axis]) + 1, words.shape[axis]) - first(axis), 0);
    };
    const int depth = extent(0), height = extent(1), width = extent(2);
    for (int i = threadIdx.x; i < depth * height * width; i += blockDim.x) {
        const int z = first(0) + i / (height * width), y = first(1) + i / width % height, x = first(2) + i % width;
        const float dz = z - f.centre[0], dy = y - f.centre[1], dx = x - f.centre[2];
        const auto to_ball = [&](int k) { return f.to_ball[k][0] * dz + f.to_ball[k][1] * dy + f.to_ball[k][2] * dx; };
        const float a = to_ball(0), b = to_ball(1), c = to_ball(2), distance = sqrtf(a * a + b * b + c * c + 1e-12f);
        const float up = a / distance, r = distance * shrink;
        const float shape = f.margin + f.upwards * up + f.axial * (up * up) + f.by_r * r;
        bool inside = r < CORE || (r < f.reach && shape + f.by_height * HIGHEST > 0);
        if (inside && r >= CORE) {
            float way = r;
            do {
                const auto back = [&](int axis, float offset) {
                    return (f.centre[axis] + way / r * offset) * place(axis) + place(3 + axis);
                };
                inside = shape + (sample(image, {back(0, dz), back(1, dy), back(2, dx)}) - level) * gain > 0;
                way -= STRIDE;
            } while (inside && way > 1);
        }
        if (inside) atomicMax(&words(z, y, x), int(200 * (FARTHEST - r)) << ID_BITS | ids(index));
    }
}
