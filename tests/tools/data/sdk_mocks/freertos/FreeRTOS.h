#pragma once
#define pdPASS 1
