// The object chain's decisions; stain.py describes them. A thread takes a pixel.
#include "common.cuh"

constexpr int SKIRT_BELOW = 28, SEAM_BELOW = 40;

typedef View<const u8, 2> Levels;
typedef View<const short, 2> Slopes;

__global__ void mark_glass(Levels stain, Slopes down, Slopes across, Levels strongest, Levels banks, int least,
                           View<u8, 2> glass, View<u8, 2> floodable) {
    const int y = global_y(), x = global_x();
    if (y >= stain.shape[0] || x >= stain.shape[1]) return;
    const int above = max(y - 1, 0), below = min(y + 1, stain.shape[0] - 1);
    const int left = max(x - 1, 0), right = min(x + 1, stain.shape[1] - 1);
    const auto rise = [&](int at) { return down(below, at) - down(above, at); };
    const auto sum = [&](int at) { return across(above, at) + 2 * across(y, at) + across(below, at); };
    const int own = stain(y, x), laplacian = rise(left) + 2 * rise(x) + rise(right) + sum(right) - sum(left);
    const bool edge = max(abs(int(down(y, x))), abs(int(across(y, x)))) > 3 * least / 2 || laplacian < -5 * least;
    const bool bare = own <= least / 2 || (own <= least && !edge);
    const bool skirt = 20 * own < 7 * strongest(y, x) && own < SKIRT_BELOW;
    const bool seam = 20 * own < 14 * banks(y, x) && own < SEAM_BELOW;
    glass(y, x) = bare, floodable(y, x) = bare || skirt || seam;
}
