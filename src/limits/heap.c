// jemalloc reads these settings before the first allocation. Rust can export or change them only with `unsafe`.
//
// Freed pages count against the container's limit until they are returned, which by default takes ten seconds.
const char *_rjem_malloc_conf = "dirty_decay_ms:100,max_background_threads:1";
