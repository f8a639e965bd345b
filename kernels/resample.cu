// Shrinking and flattening; resample.py describes them. A thread makes one output value.
#include "common.cuh"

constexpr int CELL = 16;

__global__ void shrink(View<const u8, 3> image, int factor, View<u8, 3> out) {
    const int channels = out.shape[2], y = global_y(), x = global_x() / channels, channel = global_x() % channels;
    if (y >= out.shape[0] || x >= out.shape[1]) return;
    int sum = 0;
    for (int dy = 0; dy < factor; ++dy)
        for (int dx = 0; dx < factor; ++dx)
            sum += image(min(y * factor + dy, image.shape[0] - 1), min(x * factor + dx, image.shape[1] - 1), channel);
    out(y, x, channel) = int(float(sum) * (1.0f / float(factor * factor)) + 0.5f);
}

// The value between those of two neighbouring squares, `place` pixels past the first square's centre.
__device__ __forceinline__ float between(float first, float second, int place) {
    return first + float(2 * (place % CELL) + 1) / float(2 * CELL) * (second - first);
}

__global__ void flatten(View<const u8, 3> image, View<const float, 2> gains, int top, View<u8, 2> out) {
    const int y = global_y(), x = global_x();
    if (y >= out.shape[0] || x >= out.shape[1]) return;
    const int down = top + y + CELL / 2, across = x + CELL / 2, row = down / CELL, column = across / CELL;
    const float left = between(gains(row, column), gains(row + 1, column), down);
    const float right = between(gains(row, column + 1), gains(row + 1, column + 1), down);
    int sum = 0;
    for (int channel = 0; channel < image.shape[2]; ++channel) sum += image(top + y, x, channel);
    out(y, x) = min(int(float(max(sum, 1)) * between(left, right, across) + 0.5f), 255);
}
