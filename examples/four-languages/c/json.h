// Just enough to find values in JSON that is known to be valid, and ends in a NUL.
// A value is a pointer to its first byte, or NULL if it is absent.
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static const char *skip_space(const char *p) { return p + strspn(p, " \t\r\n"); }

static const char *skip_string(const char *p) {
  for (p++; *p != '"'; p++)
    if (*p == '\\') p++;
  return p + 1;
}

// Returns the comma or bracket that follows a member's value.
static const char *skip_value(const char *p) {
  for (int depth = 0; depth > 0 || (*p != ',' && *p != '}');) {
    depth += (*p == '{' || *p == '[') - (*p == '}' || *p == ']');
    p = *p == '"' ? skip_string(p) : p + 1;
  }
  return p;
}

static long hex4(const char *p) { return strtol((char[]){p[0], p[1], p[2], p[3], 0}, NULL, 16); }

// Takes the next character of a string, escaped or not. Returns -1 at the closing quote.
static long next_char(const char **cursor) {
  const char *p = *cursor;
  long c = (unsigned char)*p++;
  if (c == '"') return -1;
  if (c >= 0xC0) {
    c &= c >= 0xF0 ? 0x07 : c >= 0xE0 ? 0x0F : 0x1F;
    while ((*p & 0xC0) == 0x80) c = c << 6 | (*p++ & 0x3F);
  } else if (c == '\\' && *p == 'u') {
    c = hex4(p + 1);
    p += 5;
    if (c >= 0xD800 && c < 0xDC00) {
      c = 0x10000 + ((c - 0xD800) << 10) + (hex4(p + 2) - 0xDC00);
      p += 6;
    }
  } else if (c == '\\') {
    const char *letters = "bfnrt", *letter = strchr(letters, *p);
    c = letter ? "\b\f\n\r\t"[letter - letters] : *p;
    p++;
  }
  *cursor = p;
  return c;
}

// Compares two strings, each in its quotes. One text can be escaped in many ways.
static bool same_string(const char *a, const char *b) {
  for (a++, b++;;) {
    long c = next_char(&a);
    if (c != next_char(&b)) return false;
    if (c < 0) return true;
  }
}

static const char *value_of(const char *key) { return skip_space(skip_space(skip_string(key)) + 1); }

static const char *first_key(const char *object) {
  if (!object || *object != '{') return NULL;
  const char *p = skip_space(object + 1);
  return *p == '"' ? p : NULL;
}

static const char *next_key(const char *key) {
  const char *p = skip_value(value_of(key));
  return *p == ',' ? skip_space(p + 1) : NULL;
}

// The name is in its quotes.
static const char *member(const char *object, const char *name) {
  for (const char *key = first_key(object); key; key = next_key(key))
    if (same_string(key, name)) return value_of(key);
  return NULL;
}
