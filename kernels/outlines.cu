// Outlines into a label image; outlines.py has the layout. A block paints one outline's box.
#include "common.cuh"

constexpr int ID_BITS = 22, FORM = 38;
constexpr double LARGEST_RELIEF = 0.25;

__device__ __forceinline__ double relief_at(const double* coefficients, double a, double b, double c) {
    double powers[3][5] = {{1}, {1}, {1}}, relief = 0;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
        powers[0][k + 1] = powers[0][k] * a;
        powers[1][k + 1] = powers[1][k] * b;
        powers[2][k + 1] = powers[2][k] * c;
    }
#pragma unroll
    for (int degree = 3; degree < 5; ++degree) {
#pragma unroll
        for (int i = 0; i <= degree; ++i) {
#pragma unroll
            for (int j = 0; j <= degree - i; ++j)
                relief += *coefficients++ * powers[0][i] * powers[1][j] * powers[2][degree - i - j];
        }
    }
    return relief;
}

__global__ void paint_outlines(View<const double, 2> forms, View<const int, 2> boxes, View<int, 3> words) {
    __shared__ double form[FORM];
    const int index = blockIdx.x;
    if (threadIdx.x < FORM) form[threadIdx.x] = forms(index, threadIdx.x);
    __syncthreads();

    const double limit = form[FORM - 1];
    const int z0 = boxes(index, 0), y0 = boxes(index, 1), x0 = boxes(index, 2);
    const int depth = boxes(index, 3) - z0, height = boxes(index, 4) - y0, width = boxes(index, 5) - x0;
    for (int i = threadIdx.x; i < depth * height * width; i += blockDim.x) {
        const int z = z0 + i / (height * width), y = y0 + i / width % height, x = x0 + i % width;
        const double a = form[0] * z + form[1] * y + form[2] * x + form[3];
        const double b = form[4] * z + form[5] * y + form[6] * x + form[7];
        const double c = form[8] * z + form[9] * y + form[10] * x + form[11];
        const double square = a * a + b * b + c * c;
        if (square > (1 + limit) * (1 + limit)) continue;
        const double radius = sqrt(square);
        if (radius > 1 - limit && radius > 1 + relief_at(form + 12, a / radius, b / radius, c / radius)) continue;
        atomicMax(&words(z, y, x), int(400 * (1 + LARGEST_RELIEF - radius)) << ID_BITS | (index + 1));
    }
}
