settings:
  # Added to what a claim asks for: 0 to 1000.
  headroomPercent: 20
  # The sum is rounded up to a multiple of this.
  step: 1Gi
  # Headroom and rounding stop here. A claim that asks for more gets what it asks for.
  maxSize: 16Ti
  # For classes that name no file system. "" leaves the choice to the driver.
  fsType: xfs
