// What a library of kernels exports for each of them, as `kernel_NAME`.
#pragma once

struct Kernel {
    const char* name;
    // A letter for each parameter: `r` for a pointer to const, `w` for any other pointer, `u` for
    // unsigned, `d` for double, and `?` for anything else.
    const char* kinds;
    // Returns null, or what went wrong.
    const char* (*launch)(unsigned blocks, unsigned threads, void** arguments);
};
