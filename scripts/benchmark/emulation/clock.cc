// Preloaded into the guest, whose every clock then ticks one nanosecond for each instruction. Any timer or profiler
// thereby counts instructions.
#include <fcntl.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <ctime>

extern "C" int clock_gettime(clockid_t, timespec* time) {
  static const auto* const counter = static_cast<const volatile uint64_t*>(
      mmap(nullptr, sizeof(uint64_t), PROT_READ, MAP_SHARED, open(std::getenv("INSTRUCTION_COUNTER"), O_RDONLY), 0));
  const uint64_t count = *counter;
  *time = {static_cast<time_t>(count / 1'000'000'000), static_cast<long>(count % 1'000'000'000)};
  return 0;
}
