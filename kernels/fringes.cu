// A spectral cube to each pixel's reflectance and autocovariance; fringes.py has the definition.
// A thread takes one pixel after another through a column of `work`, so that a warp's accesses are contiguous.
#include "common.cuh"

constexpr int LAGS_AT_ONCE = 8;

__device__ __forceinline__ float count_rate(float counts, View<const float, 2> cameras, int which) {
    const float light = counts - cameras(which, 0);
    float rate = cameras(which, 1) * light;
    for (int k = 2; k < cameras.shape[1]; ++k) rate = (rate + cameras(which, k)) * light;
    return rate;
}

template <typename T>
__global__ void fringe_sums(View<const T, 2> cube, View<const T, 2> reference, View<const float, 2> reference_rates,
                            View<const float, 2> stray_rates, View<const float, 2> cameras,
                            View<const float, 2> sections, int padding, int first, View<const float, 1> places,
                            View<const float, 2> trends, int lags, View<float, 2> work, View<float, 2> sums) {
    const int own = global_x(), length = cube.shape[0], count = places.shape[0];
    const int end = padding + length - 1, last = end + padding, band = padding + first, fringes = last + 1;
    if (own >= work.shape[1]) return;
    for (int pixel = own; pixel < cube.shape[1]; pixel += work.shape[1]) {
        for (int i = 0; i < length; ++i) {
            const float stray = stray_rates.shape[0] ? stray_rates(i, pixel) : 0.f;
            const float bare =
                reference.shape[0] ? count_rate(reference(i, pixel), cameras, 1) : reference_rates(i, pixel);
            work(padding + i, own) = (count_rate(cube(i, pixel), cameras, 0) - stray) / max(bare - stray, 0.f);
        }
        for (int i = 1; i <= padding; ++i) {
            work(padding - i, own) = 2 * work(padding, own) - work(padding + i, own);
            work(end + i, own) = 2 * work(end, own) - work(end - i, own);
        }
        for (int backwards = 0; backwards < 2; ++backwards) {
            for (int s = 0; s < sections.shape[0]; ++s) {
                const float b0 = sections(s, 0), b1 = sections(s, 1), b2 = sections(s, 2);
                const float a1 = sections(s, 4), a2 = sections(s, 5), settled = work(last * backwards, own);
                float near = (1 - b0) * settled, far = (b2 - a2) * settled;
                for (int i = 0; i <= last; ++i) {
                    float& value = work(backwards ? last - i : i, own);
                    const float filtered = b0 * value + near;
                    near = b1 * value + far - a1 * filtered;
                    far = b2 * value - a2 * filtered;
                    value = filtered;
                }
            }
        }

        float total = 0;
        for (int i = 0; i < count; ++i) {
            total += work(band + i, own);
            const int below = min(int(places(i)), count - 2);
            const float share = places(i) - below;
            work(fringes + i, own) = (1 - share) * work(band + below, own) + share * work(band + below + 1, own);
        }
        sums(0, pixel) = total / count;
        for (int t = 0; t < trends.shape[0]; ++t) {
            total = 0;
            for (int i = 0; i < count; ++i) total += trends(t, i) * work(fringes + i, own);
            for (int i = 0; i < count; ++i) work(fringes + i, own) -= trends(t, i) * total;
        }
        float lowest = 0;
        for (int lag = 0; lag < lags; lag += LAGS_AT_ONCE) {
            float earlier[LAGS_AT_ONCE] = {}, totals[LAGS_AT_ONCE] = {};
            for (int i = lag; i < count; ++i) {
                const float value = work(fringes + i, own);
#pragma unroll
                for (int k = LAGS_AT_ONCE - 1; k > 0; --k) earlier[k] = earlier[k - 1];
                earlier[0] = work(fringes + i - lag, own);
#pragma unroll
                for (int k = 0; k < LAGS_AT_ONCE; ++k) totals[k] += value * earlier[k];
            }
#pragma unroll
            for (int k = 0; k < LAGS_AT_ONCE; ++k) {
                if (lag + k < lags) lowest = lag + k ? min(lowest, totals[k]) : totals[k];
                if (2 + lag + k < sums.shape[0]) sums(2 + lag + k, pixel) = totals[k];
            }
        }
        sums(1, pixel) = lowest;
    }
}

typedef View<const float, 2> Floats;
template __global__ void fringe_sums(View<const u16, 2>, View<const u16, 2>, Floats, Floats, Floats, Floats, int, int,
                                     View<const float, 1>, Floats, int, View<float, 2>, View<float, 2>);
template __global__ void fringe_sums(Floats, Floats, Floats, Floats, Floats, Floats, int, int, View<const float, 1>,
                                     Floats, int, View<float, 2>, View<float, 2>);
