// A device named GPU that lives in host memory, through TensorFlow's PluggableDevice API.
// It shows placement, and counts the bytes copied and reserved. Its speed means nothing.
// STAND_IN_MEGABYTES sets the size of its memory: 4,096 by default.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tensorflow/c/experimental/stream_executor/stream_executor.h"
static std::atomic<long> up{0}, down{0}, taken{0};
extern "C" long bytes_to_device() { return up; }
extern "C" long bytes_to_host() { return down; }
extern "C" long bytes_reserved() { return taken; }
static uint64_t capacity() {
  const char* megabytes = getenv("STAND_IN_MEGABYTES");
  return (megabytes ? atol(megabytes) : 4096L) << 20;
}
#define NOP [](auto...) {}
static void se(const SP_Platform*, SE_CreateStreamExecutorParams* p, TF_Status*) {
  auto* s = p->stream_executor;
  s->struct_size = SP_STREAMEXECUTOR_STRUCT_SIZE;
  s->allocate = [](const SP_Device*, uint64_t n, int64_t, SP_DeviceMemoryBase* m) {
    m->struct_size = SP_DEVICE_MEMORY_BASE_STRUCT_SIZE;
    if (n > capacity()) {
      m->opaque = nullptr;
      m->size = 0;
      return;
    }
    m->opaque = aligned_alloc(256, (n + 255) / 256 * 256);
    m->size = n;
    taken += n;
  };
  s->deallocate = [](const SP_Device*, SP_DeviceMemoryBase* m) { free(m->opaque); };
  s->host_memory_allocate = [](const SP_Device*, uint64_t n) { return aligned_alloc(256, (n + 255) / 256 * 256); };
  s->host_memory_deallocate = [](const SP_Device*, void* m) { free(m); };
  s->get_allocator_stats = [](const SP_Device*, SP_AllocatorStats*) -> TF_Bool { return 0; };
  s->device_memory_usage = [](const SP_Device*, int64_t* f, int64_t* t) -> TF_Bool {
    *f = *t = capacity();
    return 1;
  };
  s->create_stream = [](const SP_Device*, SP_Stream* x, TF_Status*) { *x = (SP_Stream)malloc(8); };
  s->create_event = [](const SP_Device*, SP_Event* x, TF_Status*) { *x = (SP_Event)malloc(8); };
  s->get_event_status = [](const SP_Device*, SP_Event) { return SE_EVENT_COMPLETE; };
  s->destroy_stream = NOP;
  s->create_stream_dependency = NOP;
  s->get_stream_status = NOP;
  s->destroy_event = NOP;
  s->record_event = NOP;
  s->wait_for_event = NOP;
  s->create_timer = NOP;
  s->destroy_timer = NOP;
  s->start_timer = NOP;
  s->stop_timer = NOP;
  s->block_host_for_event = NOP;
  s->block_host_until_done = NOP;
  s->synchronize_all_activity = NOP;
  s->mem_zero = NOP;
  s->memset = NOP;
  s->memset32 = NOP;
  s->memcpy_dtoh = [](const SP_Device*, SP_Stream, void* d, const SP_DeviceMemoryBase* x, uint64_t n, TF_Status*) {
    memcpy(d, x->opaque, n);
    down += n;
  };
  s->memcpy_htod = [](const SP_Device*, SP_Stream, SP_DeviceMemoryBase* d, const void* x, uint64_t n, TF_Status*) {
    memcpy(d->opaque, x, n);
    up += n;
  };
  s->memcpy_dtod = [](const SP_Device*, SP_Stream, SP_DeviceMemoryBase* d, const SP_DeviceMemoryBase* x, uint64_t n,
                      TF_Status*) { memcpy(d->opaque, x->opaque, n); };
  s->sync_memcpy_dtoh = [](const SP_Device*, void* d, const SP_DeviceMemoryBase* x, uint64_t n, TF_Status*) {
    memcpy(d, x->opaque, n);
    down += n;
  };
  s->sync_memcpy_htod = [](const SP_Device*, SP_DeviceMemoryBase* d, const void* x, uint64_t n, TF_Status*) {
    memcpy(d->opaque, x, n);
    up += n;
  };
  s->sync_memcpy_dtod = [](const SP_Device*, SP_DeviceMemoryBase* d, const SP_DeviceMemoryBase* x, uint64_t n,
                           TF_Status*) { memcpy(d->opaque, x->opaque, n); };
  s->host_callback = [](const SP_Device*, SP_Stream, SE_StatusCallbackFn f, void* a) -> TF_Bool {
    TF_Status* t = TF_NewStatus();
    f(a, t);
    TF_DeleteStatus(t);
    return 1;
  };
}
extern "C" void SE_InitPlugin(SE_PlatformRegistrationParams* p, TF_Status*) {
  p->platform->struct_size = SP_PLATFORM_STRUCT_SIZE;
  p->platform->name = "STAND_IN";
  p->platform->type = "GPU";
  p->platform->use_bfc_allocator = 1;
  auto* f = p->platform_fns;
  f->struct_size = SP_PLATFORM_FNS_STRUCT_SIZE;
  f->get_device_count = [](const SP_Platform*, int* n, TF_Status*) { *n = 1; };
  f->create_device = [](const SP_Platform*, SE_CreateDeviceParams* q, TF_Status*) {
    q->device->struct_size = SP_DEVICE_STRUCT_SIZE;
    q->device->ordinal = q->ordinal;
    q->device->hardware_name = "stand-in";
  };
  f->create_device_fns = [](const SP_Platform*, SE_CreateDeviceFnsParams* q, TF_Status*) {
    q->device_fns->struct_size = SP_DEVICE_FNS_STRUCT_SIZE;
  };
  f->create_timer_fns = [](const SP_Platform*, SP_TimerFns* t, TF_Status*) {
    t->struct_size = SP_TIMER_FNS_STRUCT_SIZE;
    t->nanoseconds = [](SP_Timer) -> uint64_t { return 0; };
  };
  f->create_stream_executor = se;
  f->destroy_device = NOP;
  f->destroy_device_fns = NOP;
  f->destroy_stream_executor = NOP;
  f->destroy_timer_fns = NOP;
  p->destroy_platform = NOP;
  p->destroy_platform_fns = NOP;
}
