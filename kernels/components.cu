// Connected pieces by lock-free union-find; components.py describes the steps. A thread takes a voxel.
#include "common.cuh"

__device__ __forceinline__ View<const int, 1> flattened(View<const int, 3> values) {
    return {values.data, {values.shape[0] * values.shape[1] * values.shape[2]}};
}

// The lanes of this warp at which a run of equal values starts. Lane 0 always does.
__device__ __forceinline__ u32 run_starts(View<const int, 1> flat, int width, int voxel) {
    const bool starts = voxel >= flat.shape[0] || voxel % width == 0 || flat(voxel) != flat(voxel - 1);
    return __ballot_sync(FULL_WARP, starts) | 1;
}

// Points each voxel at the start of its run within the warp.
__global__ void link_near(View<const int, 3> values, View<int, 1> parents) {
    const int voxel = global_x(), lane = threadIdx.x % 32;
    const u32 starts = run_starts(flattened(values), values.shape[2], voxel);
    if (voxel < parents.shape[0]) parents(voxel) = voxel - __clz(starts << (31 - lane));
}

__global__ void link_far(View<const int, 3> values, View<int, 1> parents) {
    const auto flat = flattened(values);
    const int voxel = global_x(), width = values.shape[2], plane = values.shape[1] * width;
    if (voxel >= flat.shape[0]) return;
    const int value = flat(voxel);
    const bool continues = voxel % width && flat(voxel - 1) == value;
    if (continues && threadIdx.x % 32 == 0) link(parents, voxel, voxel - 1);
    // Two runs are linked once, where they begin to overlap.
    const auto link_back = [&](int back) {
        if (flat(voxel - back) == value && !(continues && flat(voxel - back - 1) == value))
            link(parents, voxel, voxel - back);
    };
    if (voxel % plane >= width) link_back(width);
    if (voxel >= plane) link_back(plane);
}

__global__ void weigh_pieces(View<const int, 3> labels, View<int, 1> parents, View<int, 1> sizes,
                             View<i64, 1> largest) {
    const auto flat = flattened(labels);
    const int voxel = global_x(), lane = threadIdx.x % 32;
    const u32 starts = run_starts(flat, labels.shape[2], voxel);
    int root = 0;
    if (voxel < flat.shape[0] && starts >> lane & 1) {  // the first lane of a run works for all of it
        const u32 later = starts >> lane >> 1;
        const int length = later ? __ffs(later) : 32 - lane;
        root = root_of(parents, voxel);
        const i64 size = root ? atomicAdd(&sizes(root), length) + length : 0x7fffffff;
        atomicMax(&largest(flat(voxel)), size << 32 | root);
    }
    root = __shfl_sync(FULL_WARP, root, lane - __clz(starts << (31 - lane)));
    if (voxel < flat.shape[0]) parents(voxel) = root;
}

__global__ void absorb_pieces(View<const int, 3> labels, View<const int, 1> parents, View<const i64, 1> largest,
                              View<const double, 1> greys, View<const int, 1> ids, View<int, 1> joined) {
    const auto flat = flattened(labels);
    const int voxel = global_x(), width = labels.shape[2], plane = labels.shape[1] * width;
    if (voxel >= flat.shape[0]) return;
    int root = parents(voxel), label = flat(voxel);
    while (int(largest(label)) != root) {
        int nearest = root;
        double least = 1e300;
        const auto consider = [&](int other) {
            const double difference = fabs(greys(flat(other)) - greys(label));
            if (difference < least) nearest = other, least = difference;
        };
        if (root % width) consider(root - 1);
        if (root % plane >= width) consider(root - width);
        if (root >= plane) consider(root - plane);
        root = parents(nearest), label = flat(nearest);
    }
    joined(voxel) = ids(label);
}
