repo:
  namespace: ncgds
  api: v2.0
