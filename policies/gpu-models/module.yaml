# Under skip, an error would make GPUs free of these keys.
onError: hold
settings:
  # The extended resource that pods ask for, and the node label that names its model.
  resource: nvidia.com/gpu
  nodeLabel: nvidia.com/gpu.product
  # The quota key for each value of that label. Several values may share a key.
  models:
    Tesla-T4: requests.nvidia.com/t4
    Tesla-V100-SXM2-16GB: requests.nvidia.com/v100
    NVIDIA-A100-SXM4-40GB: requests.nvidia.com/a100
