// What every kernel shares. NVRTC brings no headers, so this includes none.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr u32 FULL_WARP = 0xffffffffu;

// The host build of the tests checks every index.
#ifndef CHECK_INDEX
#define CHECK_INDEX(index, extent)
#endif

// A C-contiguous array, passed by value. The launcher packs one for each array argument.
template <typename T, int N>
struct View {
    T* data;
    int shape[N];

    template <typename... Index>
    __device__ __forceinline__ T& operator()(Index... index) const {
        static_assert(sizeof...(Index) == N, "one index an axis");
        const int at[] = {int(index)...};
        i64 offset = 0;
#pragma unroll
        for (int axis = 0; axis < N; ++axis) {
            CHECK_INDEX(at[axis], shape[axis]);
            offset = offset * shape[axis] + at[axis];
        }
        return data[offset];
    }
};

template <typename T>
__device__ __forceinline__ T clamp(T value, T low, T high) {
    return min(max(value, low), high);
}

// This thread's place in the whole grid.
__device__ __forceinline__ int global_x() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ int global_y() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ __forceinline__ int global_z() { return blockIdx.z * blockDim.z + threadIdx.z; }

// This thread's place in its block, and the block's size.
__device__ __forceinline__ int thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}
__device__ __forceinline__ int block_size() { return blockDim.x * blockDim.y * blockDim.z; }

// Signed 64-bit atomic addition, which CUDA has only for unsigned words.
__device__ __forceinline__ void atomic_add(i64& total, i64 value) { atomicAdd((u64*)&total, (u64)value); }

// The sum over a whole warp, in every lane.
template <typename T>
__device__ __forceinline__ T warp_sum(T value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(FULL_WARP, value, distance);
    return value;
}

// Lock-free union-find. Links only ever point to a smaller index, so the roots do not depend on the threads' order.
__device__ __forceinline__ int root_of(View<int, 1> parents, int node) {
    for (int above; (above = *(volatile int*)&parents(node)) != node;) node = above;
    return node;
}

__device__ __forceinline__ void link(View<int, 1> parents, int a, int b) {
    while (true) {
        a = root_of(parents, a), b = root_of(parents, b);
        if (a == b) return;
        const int high = max(a, b), low = min(a, b);
        const int before = atomicMin(&parents(high), low);
        if (before == high) return;
        a = before, b = low;  // another thread linked `high` first: join what it was linked to
    }
}

// Values at points between the voxels of an image, whose edge voxels repeat outwards.
typedef View<const float, 3> Image;
struct Point { float z, y, x; };

// The two voxels that a place lies between along one axis, and how far it is from the first.
struct Between {
    int low, high;
    float share;
    __device__ Between(float place, int size) {
        place = clamp(place, 0.0f, float(size - 1));
        low = min(int(place), max(size - 2, 0)), high = low + (size > 1), share = place - low;
    }
};

__device__ __forceinline__ float nearest(const Image& image, Point p) {
    const auto round = [&](float place, int axis) { return int(clamp(place, 0.0f, image.shape[axis] - 1.0f) + 0.5f); };
    return image(round(p.z, 0), round(p.y, 1), round(p.x, 2));
}

__device__ __forceinline__ float sample(const Image& image, Point p) {
    const Between z(p.z, image.shape[0]), y(p.y, image.shape[1]), x(p.x, image.shape[2]);
    const auto row = [&](int k, int j) {
        return image(k, j, x.low) + x.share * (image(k, j, x.high) - image(k, j, x.low));
    };
    const auto plane = [&](int k) { return row(k, y.low) + y.share * (row(k, y.high) - row(k, y.low)); };
    const float first = plane(z.low);
    return first + z.share * (plane(z.high) - first);
}

__device__ __forceinline__ bool within(const Image& image, Point p) {
    const int* size = image.shape;
    return min(min(p.z, p.y), p.x) >= 0 && p.z <= size[0] - 1 && p.y <= size[1] - 1 && p.x <= size[2] - 1;
}
