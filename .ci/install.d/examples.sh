# The Node.js example plugin's dependencies, as its lock file pins them.
npm ci --prefix examples/node-plugin --ignore-scripts --no-audit --no-fund
