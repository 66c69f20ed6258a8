//! Links the allocator's settings into the program.

const SETTINGS: &str = "src/limits/heap.c";

fn main() {
    println!("cargo::rerun-if-changed={SETTINGS}");
    // jemalloc has an empty default of the same name, so the linker would not look for this one by itself.
    cc::Build::new().file(SETTINGS).link_lib_modifier("+whole-archive").compile("heap");
}
