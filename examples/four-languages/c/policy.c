// Tags a volume with its namespace's owner, and caps its size. docs/abi.md is the contract.
#define _GNU_SOURCE // asprintf

#include <stdint.h>
#include <stdio.h>

#include "json.h"

#define EXPORT(name) __attribute__((export_name(#name))) name

// The host frees nothing, so each buffer is freed when the next takes its place.
static char *argument, *result;

static char *annotation; // as JSON
static long long max_bytes;

static uint64_t give(const char *text) { return (uint64_t)(uintptr_t)text << 32 | strlen(text); }

uint64_t EXPORT(trimtab_describe)(void) { return give("{\"abi\": 1, \"point\": \"storage.provision\"}"); }

char *EXPORT(trimtab_alloc)(uint32_t len) {
  free(argument);
  if (!(argument = malloc(len + 1))) abort();
  argument[len] = 0;
  return argument;
}

uint64_t EXPORT(trimtab_configure)(const char *json, uint32_t len) {
  for (const char *key = first_key(skip_space(json)); key; key = next_key(key)) {
    const char *value = value_of(key);
    if (same_string(key, "\"annotation\"") && *value == '"') {
      annotation = strndup(value, skip_string(value) - value);
    } else if (same_string(key, "\"maxBytes\"")) {
      char *end;
      max_bytes = strtoll(value, &end, 10);
      if (skip_space(end) != skip_value(value)) return give("settings.maxBytes: want a whole number");
    } else {
      return give("settings: want only annotation, a string, and maxBytes");
    }
  }
  return give(annotation && max_bytes > 0 ? "" : "settings: want an annotation and a positive maxBytes");
}

uint64_t EXPORT(trimtab_decide)(const char *json, uint32_t len) {
  const char *input = skip_space(json);
  const char *owner = member(member(member(input, "\"namespace\""), "\"annotations\""), annotation);
  if (!owner) return give("null");

  // The owner goes from one JSON string into another, so its escapes stay as they are.
  int size = skip_string(owner) - owner - 2;
  if (size == 0) return give("{\"error\": \"the namespace's owner is empty\"}");

  free(result);
  int written;
  if (atoll(member(member(input, "\"claim\""), "\"requestBytes\"")) > max_bytes)
    written = asprintf(&result, "{\"deny\": \"%.*s may claim at most %lld bytes\"}", size, owner + 1, max_bytes);
  else
    written = asprintf(&result, "{\"parameters\": {\"tagSpecification_1\": \"owner=%.*s\"}}", size, owner + 1);
  if (written < 0) abort();
  return give(result);
}
