// A plugin for QEMU 7 and 8 that counts the guest's instructions in the file $INSTRUCTION_COUNTER, for clock.cc to
// read. The guest must work on one thread. Debian has no header for the plugin interface, so its few names are declared
// here.
#include <fcntl.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

extern "C" {

struct TranslatedBlock;
enum Operation { kAdd };

size_t qemu_plugin_tb_n_insns(const TranslatedBlock* block);
void qemu_plugin_register_vcpu_tb_exec_inline(TranslatedBlock* block, Operation operation, void* target,
                                              uint64_t value);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*translated)(uint64_t, TranslatedBlock*));

int qemu_plugin_version = 1;

int qemu_plugin_install(uint64_t plugin, const void*, int, char**) {
  const int file = open(std::getenv("INSTRUCTION_COUNTER"), O_RDWR);
  static void* const counter = mmap(nullptr, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, [](uint64_t, TranslatedBlock* block) {
    qemu_plugin_register_vcpu_tb_exec_inline(block, kAdd, counter, qemu_plugin_tb_n_insns(block));
  });
  return counter == MAP_FAILED;
}
}
