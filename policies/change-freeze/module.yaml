# Under skip, an error would run what a freeze holds back.
onError: hold
settings:
  # Times are RFC 3339, with an offset.
  freezes:
    - {name: the year's end, from: "2030-12-20T00:00:00Z", until: "2031-01-03T00:00:00Z"}
