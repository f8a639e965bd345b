// Each voxel's features for SLIC; slic_features.py describes them. A thread takes a voxel, and its neighbours' bytes
// come from the L1 cache.
#include "common.cuh"

template <typename Word>
__global__ void pack_features(View<Word, 3> features, View<const u8, 4> colour, int across,
                              View<const float, 3> bits, float gain) {
    constexpr int CHANNELS = sizeof(Word) - 1;
    const int depth = features.shape[0], height = features.shape[1], width = features.shape[2];
    const int x = global_x(), y = global_y(), z = global_z();
    if (x >= width || y >= height) return;
    const int left = max(x - 1, 0), right = min(x + 1, width - 1);
    u32 word = u32(fminf(bits(z, y, x) * gain + 0.5f, 255.0f)) << 8 * CHANNELS;
#pragma unroll
    for (int channel = 0; channel < CHANNELS; ++channel) {
        int total = 32;
        for (int dz = -across; dz <= across; ++dz) {
#pragma unroll
            for (int dy = -1; dy <= 1; ++dy) {
                const u8* row = &colour(channel, clamp(z + dz, 0, depth - 1), clamp(y + dy, 0, height - 1), 0);
                total += (2 - abs(dy)) * (across ? 2 - abs(dz) : 4) * (row[left] + 2 * row[x] + row[right]);
            }
        }
        word |= total >> 6 << 8 * channel;
    }
    features(z, y, x) = word;
}

template __global__ void pack_features(View<u16, 3>, View<const u8, 4>, int, View<const float, 3>, float);
template __global__ void pack_features(View<u32, 3>, View<const u8, 4>, int, View<const float, 3>, float);
