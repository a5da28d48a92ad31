/* A stand-in for libnvidia-ml.so.1. Every call reads its answers from the file $NVML_STATE:
 *
 *   device NAME TOTAL_MIB PERCENT BANDWIDTH PARENT   a card, or a slice of the card PARENT
 *   process DEVICE PID MIB PERCENT KIND              KIND is c, g or m: compute, graphics or MPS
 *   fail FUNCTION STATUS                             STATUS -1 hangs, -2 crashes and -3 is slow
 *
 * Each reading of a device adds a byte to the file $NVML_CALLS.
 * A figure of -1 is not available. To check the declarations against NVIDIA's own, compile with
 * `-include nvml.h -DNVML_NO_UNVERSIONED_FUNC_DEFS`.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef NVML_API_VERSION
typedef int nvmlReturn_t;
typedef struct device *nvmlDevice_t;
typedef struct { unsigned long long total, free, used; } nvmlMemory_t;
typedef struct { unsigned gpu, memory; } nvmlUtilization_t;
typedef struct {
    unsigned pid;
    unsigned long long usedGpuMemory;
    unsigned gpuInstanceId, computeInstanceId;
} nvmlProcessInfo_t;
typedef struct {
    unsigned pid;
    unsigned long long timeStamp;
    unsigned smUtil, memUtil, encUtil, decUtil;
} nvmlProcessUtilizationSample_t;
#endif

enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, MOST = 512 };

static struct device { char name[96]; long long mib; int percent, bandwidth, parent; } devices[MOST];
static struct { int device, pid; long long mib; int percent; char kind; } processes[MOST];
static int device_count, process_count;

static int load(const char *function) {
    char line[256], name[96];
    int status = 0, given;
    FILE *file = fopen(getenv("NVML_STATE"), "r");
    device_count = process_count = 0;
    while (fgets(line, sizeof line, file)) {
        struct device *d = devices + device_count;
        __auto_type p = processes + process_count;
        device_count += 5 == sscanf(line, "device %95s %lld %d %d %d",
            d->name, &d->mib, &d->percent, &d->bandwidth, &d->parent);
        process_count += 5 == sscanf(line, "process %d %d %lld %d %c",
            &p->device, &p->pid, &p->mib, &p->percent, &p->kind);
        if (sscanf(line, "fail %95s %d", name, &given) == 2 && strstr(function, name)) status = given;
    }
    fclose(file);
    while (status == -1) pause();
    if (status == -2) raise(SIGKILL);
    return status == -3 ? usleep(1200000) : status;
}

#define LOAD do { int status = load(__func__); if (status) return status; } while (0)
#define DEVICE ((struct device *)device)

static int child(int parent, unsigned index, nvmlDevice_t *found) {
    for (int n = 0; n < device_count; n++)
        if (devices[n].parent == parent && !index--) return *found = (nvmlDevice_t)(devices + n), 0;
    return NOT_FOUND;
}

static int running(char kind, nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
    unsigned room = *count;
    *count = 0;
    for (__auto_type p = processes; p < processes + process_count; p++)
        if (devices + p->device == DEVICE && p->kind == kind && (*count)++ < room)
            infos[*count - 1] = (nvmlProcessInfo_t){p->pid, p->mib < 0 ? ~0ULL : p->mib << 20, ~0U, ~0U};
    return *count > room ? INSUFFICIENT_SIZE : 0;
}

nvmlReturn_t nvmlInit_v2(void) { LOAD; return 0; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size) {
    return snprintf(text, size, "580.126.09"), 0;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    nvmlDevice_t card;
    for (*count = 0; !child(-1, *count, &card);) ++*count;
    return 0;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    return child(-1, index, device);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    nvmlDevice_t slice;
    return child(DEVICE - devices, 0, &slice) ? NOT_SUPPORTED : (*current = *pending = 1, 0);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    return *count = 7, 0;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *slice) {
    return child(DEVICE - devices, index, slice);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *text, unsigned size) {
    return snprintf(text, size, "%s", DEVICE->name), 0;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *text, unsigned size) {
    return snprintf(text, size, "%s-%c123", DEVICE->parent < 0 ? "GPU" : "MIG", 'a' + (int)(DEVICE - devices)), 0;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    if (DEVICE->mib < 0) return NOT_SUPPORTED;
    return *memory = (nvmlMemory_t){.total = DEVICE->mib << 20, .free = 1, .used = 2}, 0;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    LOAD;
    if (DEVICE->percent < 0) return NOT_SUPPORTED;
    return *rates = (nvmlUtilization_t){.gpu = DEVICE->percent, .memory = DEVICE->bandwidth}, 0;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
    LOAD;
    return running('c', device, count, infos);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
    return running('g', device, count, infos);
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
    return running('m', device, count, infos);
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(
    nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples, unsigned *count, unsigned long long since
) {
    LOAD;
    FILE *calls = fopen(getenv("NVML_CALLS"), "a");
    fputc('.', calls);
    fclose(calls);
    unsigned room = *count;
    *count = 0;
    for (__auto_type p = processes; p < processes + process_count; p++)
        if (devices + p->device == DEVICE && p->percent > 0 && (*count)++ < room)
            samples[*count - 1] = (nvmlProcessUtilizationSample_t){
                .pid = p->pid, .timeStamp = since + 1, .smUtil = p->percent, .memUtil = p->percent / 2};
    return *count > room ? INSUFFICIENT_SIZE : *count ? 0 : NOT_FOUND;
}
