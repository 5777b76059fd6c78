// Hashed embeddings. The hash of an id gives four keys, which are rows of a table. The id's vector is
// the sum of those rows.

const unsigned KEYS_PER_ID = 4;

// Converts ids of `size` bytes to 64 bits. Negative ones wrap.
KERNEL widen_ids(unsigned count, unsigned size, unsigned is_signed, const void* ids, u64* wide) {
    EACH_THREAD(i, count) {
        if (size == 8) wide[i] = ((const u64*)ids)[i];
        if (size == 4) wide[i] = is_signed ? u64(((const int*)ids)[i]) : u64(((const unsigned*)ids)[i]);
        if (size == 1) wide[i] = ((const u8*)ids)[i];
    }
}

// MurmurHash3's 64-bit finalizer.
__device__ u64 finalize_64(u64 bits) {
    bits = (bits ^ (bits >> 33)) * 0xff51afd7ed558ccdull;
    bits = (bits ^ (bits >> 33)) * 0xc4ceb9fe1a85ec53ull;
    return bits ^ (bits >> 33);
}

// The keys of an id: the four words of its MurmurHash3 x64_128 digest, modulo the table's row count.
__device__ void keys_of(u64 id, unsigned seed, unsigned table_rows, unsigned* keys) {
    u64 block = id * 0x87c37b91114253d5ull;
    u64 start = seed ^ u64(sizeof id);
    u64 rotated = (block << 31) | (block >> 33);
    u64 low = (start ^ (rotated * 0x4cf5ad432745937full)) + start;
    u64 high = finalize_64(start + low);
    low = finalize_64(low) + high;
    high += low;
    keys[0] = unsigned(low) % table_rows;
    keys[1] = unsigned(low >> 32) % table_rows;
    keys[2] = unsigned(high) % table_rows;
    keys[3] = unsigned(high >> 32) % table_rows;
}

// Writes the vector of each id, with a warp for each.
KERNEL hash_embed(unsigned count, unsigned width, unsigned table_rows, unsigned seed,
                  const T* table, const u64* ids, T* y) {
    EACH_WARP(row, count) {
        unsigned keys[KEYS_PER_ID];
        keys_of(ids[row], seed, table_rows, keys);
        EACH_LANE(i, width) {
            y[row * width + i] = table[keys[0] * width + i] + table[keys[1] * width + i]
                               + table[keys[2] * width + i] + table[keys[3] * width + i];
        }
    }
}

// Writes the keys of each id, for `scatter_rows`.
KERNEL hash_keys(unsigned count, unsigned table_rows, unsigned seed, const u64* ids, unsigned* keys) {
    EACH_THREAD(i, count) keys_of(ids[i], seed, table_rows, keys + KEYS_PER_ID * i);
}

// The gradient of the table: adds row `i / 4` of `dy` to row `keys[i]` of `d_table`, in the order of `i`.
//
// Atomics would add in any order. Instead the table is divided among the warps, and only one warp adds
// to each value. Row `key` belongs to owner `key % owners`, where `owners` is a power of two, and an
// owner has a warp for every 32 columns. Each warp reads all the keys, 32 at a time, to find its own.
KERNEL scatter_rows(unsigned count, unsigned width, unsigned owners, const unsigned* keys, const T* dy, T* d_table) {
    // The 32 keys that a warp reads at once come from this many ids.
    const unsigned IDS = WARP / KEYS_PER_ID;
    // A bit for each key of one id.
    const unsigned ONE_ID = 0b1111;
    const unsigned NO_KEY = 0xffffffffu;

    EACH_WARP(task, owners * ((width + WARP - 1) / WARP)) {
        unsigned owner = task & (owners - 1);
        unsigned column = task / owners * WARP + LANE;
        // A lane beyond the last column must still take part in the votes and shuffles.
        bool has_column = column < width;

        // The sum for `open_key` stays in a register until another key turns up, as suits frequent words.
        unsigned open_key = NO_KEY;
        T sum = 0;
        for (unsigned first = 0; first < count; first += WARP) {
            unsigned key = first + LANE < count ? keys[first + LANE] : NO_KEY;
            // A bit for each lane whose key is this owner's.
            unsigned hits = __ballot_sync(ALL_LANES, key != NO_KEY && (key & (owners - 1)) == owner);
            if (hits == 0) continue;

            // All loads come first, so that their latencies overlap.
            T gradients[IDS];
            #pragma unroll
            for (unsigned id = 0; id < IDS; id++) {
                bool is_needed = has_column && ((hits >> (KEYS_PER_ID * id)) & ONE_ID);
                gradients[id] = is_needed ? dy[(first / KEYS_PER_ID + id) * width + column] : T(0);
            }

            #pragma unroll
            for (unsigned id = 0; id < IDS; id++) {
                // Each pass takes the lowest bit of `pending`, and clears it.
                for (unsigned pending = hits & (ONE_ID << (KEYS_PER_ID * id)); pending != 0; pending &= pending - 1) {
                    unsigned next_key = __shfl_sync(ALL_LANES, key, __ffs(pending) - 1);
                    if (next_key != open_key && has_column) {
                        if (open_key != NO_KEY) d_table[open_key * width + column] = sum;
                        sum = d_table[next_key * width + column];
                    }
                    open_key = next_key;
                    sum += gradients[id];
                }
            }
        }
        if (open_key != NO_KEY && has_column) d_table[open_key * width + column] = sum;
    }
}
