// Protobuf's headers mark the spare room of a repeated field, and its library, which is not
// instrumented, fills that room without taking the marks away. No other container here has any.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "detect_container_overflow=0"; }
