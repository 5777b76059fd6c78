// What all kernels share. `mod.rs` defines the float type `T`, and the sizes WARP and BLOCK.
//
// A buffer holds under 2^31 values, so `unsigned` indexes it. Matrices are row-major.
// No kernel uses atomics: sums have a fixed order, so a seed fixes every bit.

typedef unsigned char u8;
typedef unsigned long long u64;

// A kernel's declaration must start its line with this, since `mod.rs` finds the names that way.
#define KERNEL extern "C" __global__ void

// This thread's number in the whole grid, and in its warp.
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define LANE (threadIdx.x % WARP)

// Loops that share out `count` items among the grid's threads, its warps, or one warp's lanes.
#define EACH_THREAD(i, count) for (unsigned i = THREAD; i < (count); i += gridDim.x * blockDim.x)
#define EACH_WARP(i, count) for (unsigned i = THREAD / WARP; i < (count); i += gridDim.x * blockDim.x / WARP)
#define EACH_LANE(i, count) for (unsigned i = LANE; i < (count); i += WARP)

const unsigned ALL_LANES = 0xffffffffu;

// The sum of `value` over a warp. Every lane must call this, and every lane gets the result.
template <class S> __device__ S warp_sum(S value) {
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}

// The largest `value` in a warp. Every lane must call this too.
__device__ T warp_max(T value) {
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2) {
        value = fmax(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// The sum of `value` over a block of BLOCK threads.
__device__ double block_sum(double value) {
    __shared__ double warp_sums[BLOCK / WARP];
    value = warp_sum(value);
    if (LANE == 0) warp_sums[threadIdx.x / WARP] = value;
    __syncthreads();

    double total = 0;
    for (unsigned warp = 0; warp < BLOCK / WARP; warp++) total += warp_sums[warp];
    // The next call overwrites `warp_sums`, so all threads must have read them.
    __syncthreads();
    return total;
}

// MurmurHash3's 32-bit finalizer.
__device__ unsigned finalize_32(unsigned bits) {
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35u;
    return bits ^ (bits >> 16);
}

// The random bits of a dropout mask at one position.
__device__ unsigned mask_bits(unsigned key_low, unsigned key_high, unsigned position) {
    return finalize_32(finalize_32(position ^ key_low) ^ key_high);
}

// A dropout mask is not stored. A kernel that declares MASK_PARAMETERS computes the factor for each
// position with MASK_AT, from the same random bits as the CPU.
#define MASK_PARAMETERS unsigned key_low, unsigned key_high, unsigned threshold, unsigned period, double kept_scale
#define MASK_AT(position) (mask_bits(key_low, key_high, (position) % period) >= threshold ? T(kept_scale) : T(0))
