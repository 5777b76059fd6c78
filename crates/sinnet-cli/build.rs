//! Gives the command on Windows the stack that it has elsewhere.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The limits on nesting assume more than the 1 MB that Microsoft's linker reserves.
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|environment| environment == "msvc") {
        println!("cargo::rustc-link-arg-bins=/STACK:{}", 8 << 20);
    }
}
