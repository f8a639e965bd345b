// Greedy choice of components; greedy.py has the method. A warp takes one combination under one labelling at a time,
// and each lane keeps to its own sites, so the lanes meet only in their sums and never wait at a barrier.
#include "common.cuh"

constexpr double DEGENERATE = 1e-10;

struct Choice {
    int tn, tp, highest;
};

__device__ __forceinline__ Choice choose(View<const double, 2> scores, int count, View<const double, 2> members,
                                         int negatives, int positives, int pooled, View<double, 2> work,
                                         View<short, 1> chosen) {
    const int sites = scores.shape[1], lane = threadIdx.x % 32;
    const double freedom_n = pooled ? negatives + positives - 2 : negatives - 1;
    const double freedom_p = pooled ? freedom_n : positives - 1;
    const double mean_n = rsqrt(double(negatives)), mean_p = rsqrt(double(positives));
    for (int i = lane; i < sites; i += 32) {
        work(0, i) = 0, work(1, i) = mean_n, work(2, i) = mean_p;
        for (int j = 0; j < count; ++j) work(3 + 2 * j, i) = work(4 + 2 * j, i) = scores(j, i);
    }
    Choice choice{negatives, 0, -1};
    i64 best = -1;
    for (int step = 0; step < min(count, min(negatives, positives) - 1); ++step) {
        int winner = -1;
        double winner_n = 0, winner_p = 0;
        for (int j = 0; j < count; ++j) {
            bool taken = false;
            for (int earlier = 0; earlier < step; ++earlier) taken |= chosen(earlier) == j;
            if (taken) continue;
            const int n = 3 + 2 * j, p = n + 1;
            double along_n = 0, along_p = 0, left_n = 0, left_p = 0;
            for (int i = lane; i < sites; i += 32) {
                const double own_n = members(0, i) * work(n, i), own_p = members(1, i) * work(p, i);
                along_n += own_n * work(1, i), along_p += own_p * work(2, i);
                left_n += own_n * own_n, left_p += own_p * own_p;
            }
            along_n = warp_sum(along_n), along_p = warp_sum(along_p);
            left_n = warp_sum(left_n), left_p = warp_sum(left_p);
            if (pooled && step) {
                along_n = along_p = along_n + along_p;
                left_n = left_p = left_n + left_p - along_n * along_n;
            } else if (pooled) {
                left_n = left_p = left_n + left_p - along_n * along_n - along_p * along_p;
            } else {
                left_n -= along_n * along_n, left_p -= along_p * along_p;
            }
            const double weight_n = freedom_n / left_n, weight_p = freedom_p / left_p;
            int false_positives = 0, true_positives = 0;
            for (int i = lane; i < sites; i += 32) {
                const double rest_n = work(n, i) -= along_n * work(1, i), rest_p = work(p, i) -= along_p * work(2, i);
                const bool called = work(0, i) + weight_n * rest_n * rest_n > weight_p * rest_p * rest_p;
                false_positives += called && members(0, i) > 0, true_positives += called && members(1, i) > 0;
            }
            const int tn = negatives - warp_sum(false_positives), tp = warp_sum(true_positives);
            const i64 score = i64(tp) * negatives + i64(tn) * positives;
            if (score > best && fmin(left_n, left_p) > DEGENERATE)
                best = score, choice.tn = tn, choice.tp = tp, winner = j, winner_n = left_n, winner_p = left_p;
        }
        if (winner < 0) break;
        if (lane == 0) chosen(step) = winner;
        __syncwarp();
        choice.highest = max(choice.highest, winner);
        const double scale_n = rsqrt(winner_n), scale_p = rsqrt(winner_p);
        for (int i = lane; i < sites; i += 32) {
            const double white_n = work(1, i) = work(3 + 2 * winner, i) * scale_n;
            const double white_p = work(2, i) = work(4 + 2 * winner, i) * scale_p;
            work(0, i) += freedom_n * white_n * white_n - freedom_p * white_p * white_p;
        }
    }
    return choice;
}

__global__ void greedy(View<const double, 3> scores, View<const int, 2> counts, View<const double, 3> members,
                       int pooled, View<double, 3> scratch, View<int, 4> correct, View<short, 4> chosen) {
    const int warp = global_x() / 32, lane = threadIdx.x % 32, warps = scratch.shape[0];
    const int labellings = members.shape[0], sites = members.shape[2], levels = chosen.shape[2], most = chosen.shape[3];
    if (warp >= warps) return;
    const View<double, 2> work{&scratch(warp, 0, 0), {scratch.shape[1], sites}};

    for (int task = warp; task < scores.shape[0] * labellings; task += warps) {
        const int item = task / labellings, labelling = task % labellings;
        const View<const double, 2> own_scores{&scores(item, 0, 0), {scores.shape[1], sites}};
        const View<const double, 2> own_members{&members(labelling, 0, 0), {2, sites}};
        int negatives = 0, positives = 0;
        for (int i = lane; i < sites; i += 32) negatives += own_members(0, i) > 0, positives += own_members(1, i) > 0;
        negatives = warp_sum(negatives), positives = warp_sum(positives);

        Choice choice{0, 0, most};
        for (int level = levels - 1; level >= 0; --level) {
            const View<short, 1> own{&chosen(item, labelling, level, 0), {most}};
            const bool same = choice.highest < counts(item, level);
            for (int j = lane; j < most; j += 32) own(j) = same ? chosen(item, labelling, level + 1, j) : -1;
            __syncwarp();
            if (!same)
                choice = choose(own_scores, counts(item, level), own_members, negatives, positives, pooled, work, own);
            if (lane < 2) correct(item, labelling, level, lane) = lane ? choice.tp : choice.tn;
        }
    }
}
