#include <stddef.h>
#include <stdint.h>

#include "_cgo_export.h"

// sha256_context is the start of Mbed TLS 3's mbedtls_sha256_context.
typedef struct {
	unsigned char pending[64];
	uint32_t length_low, length_high;
	uint32_t state[8];
} sha256_context;

// A shared libduckdb keeps this function to itself, and then nothing calls the one below.
extern int __real_mbedtls_sha256_update(sha256_context *, const unsigned char *, size_t) __attribute__((weak));

// The linker sends DuckDB's calls of mbedtls_sha256_update here. A short input is not worth a call into Go.
int __wrap_mbedtls_sha256_update(sha256_context *context, const unsigned char *input, size_t size) {
	uint64_t length = (uint64_t)context->length_high << 32 | context->length_low;
	size_t whole = size >= 1024 && length % 64 == 0 ? size - size % 64 : 0;
	if (whole > 0 && lakeferryHashBlocks(context->state, (unsigned char *)input, whole)) {
		length += whole;
		context->length_low = (uint32_t)length;
		context->length_high = (uint32_t)(length >> 32);
		input += whole;
		size -= whole;
	}
	return __real_mbedtls_sha256_update(context, input, size);
}
