// What a library of kernels exports for each of them, as `kernel_NAME`.
#pragma once

struct Kernel {
    const char* name;
    // A letter for each argument: memory that is only `r`ead or is `w`ritten, `u`nsigned, `d`ouble or `?`.
    const char* kinds;
    // Returns null, or what went wrong.
    const char* (*launch)(unsigned blocks, unsigned threads, void** arguments);
};
