#pragma once
#include <stdio.h>

#include "microphone.h"

struct device { int unused; };
struct k_thread { void (*entry)(void *, void *, void *); };
struct k_mem_slab { int16_t block[MOCK_BLOCK_SAMPLES]; bool is_allocated; };

static const struct device mock_dmic_dev;
#define DT_NODELABEL(label) mock_##label
#define DEVICE_DT_GET(node) (&node)
#define device_is_ready(device) ((device) == &mock_dmic_dev)
#define ARG_UNUSED(name) (void)(name)
#define K_MEM_SLAB_DEFINE_STATIC(name, size, count, alignment) static struct k_mem_slab name
#define k_mem_slab_free(slab, memory) ((slab)->is_allocated = (memory) != (slab)->block)
#define K_THREAD_STACK_DEFINE(name, size) char name[size]
#define printk printf
#define k_msleep(milliseconds) mock_sleep()
#define k_thread_create(thread, stack, size, function, first, second, third, priority, flags, delay) \
    ((thread)->entry = (function), mock_create_task(mock_run_thread, thread))

static inline void mock_run_thread(void *thread)
{
    ((struct k_thread *)thread)->entry(NULL, NULL, NULL);
}
