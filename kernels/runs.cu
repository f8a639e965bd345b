// Connected pieces of runs; runs.py describes them. A thread takes a run, and for painting a warp does.
#include "common.cuh"

__global__ void link_runs(View<const int, 2> runs, View<int, 1> parents) {
    const int run = global_x();
    if (run >= runs.shape[0]) return;
    const int row = runs(run, 0) - 1;
    int above = 0;  // by bisection, the first run that ends after this one's start in the row above, or lies later
    for (int end = run; above < end;) {
        const int middle = (above + end) / 2;
        const bool before = runs(middle, 0) < row || (runs(middle, 0) == row && runs(middle, 2) <= runs(run, 1));
        if (before) above = middle + 1;
        else end = middle;
    }
    for (; runs(above, 0) == row && runs(above, 1) < runs(run, 2); ++above) link(parents, run, above);
}

__global__ void bound_pieces(View<const int, 2> runs, View<int, 1> parents, View<int, 1> roots, View<int, 2> bounds) {
    const int run = global_x();
    if (run >= runs.shape[0]) return;
    const int root = roots(run) = root_of(parents, run);
    atomicMax(&bounds(root, 0), runs(run, 0));
    atomicMin(&bounds(root, 1), runs(run, 1));
    atomicMax(&bounds(root, 2), runs(run, 2));
}

template <typename T>
__global__ void paint_runs(View<T, 2> image, View<const int, 2> runs, View<const int, 1> values) {
    const int run = blockIdx.x * blockDim.y + threadIdx.y;
    if (run >= runs.shape[0] || !values(run)) return;
    for (int x = runs(run, 1) + threadIdx.x; x < runs(run, 2); x += 32) image(runs(run, 0), x) = T(values(run));
}

template __global__ void paint_runs<u8>(View<u8, 2>, View<const int, 2>, View<const int, 1>);
template __global__ void paint_runs<int>(View<int, 2>, View<const int, 2>, View<const int, 1>);
