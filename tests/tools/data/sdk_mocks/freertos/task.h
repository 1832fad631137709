#pragma once
#include "FreeRTOS.h"
#include "microphone.h"

#define xTaskCreate(task, name, stack_size, argument, priority, handle) \
    (mock_create_task(task, argument), pdPASS)
#define vTaskDelay(ticks) mock_sleep()
