name: gpupath
display_name: gpupath
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: gpupath.label
      title: Review and label a gpupath result
      python_name: gpupath.viewer.window:Dock
  widgets:
    - command: gpupath.label
      display_name: Review and label
