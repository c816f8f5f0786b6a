settings:
  band: [10.96.0.0/24]
  # Namespaces with this label set to "true" may ask for an address in the band.
  label: trimtab.dev/reserved-addresses
