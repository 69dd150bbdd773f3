# Copy to .github/workflows/leaklab.yml. It expects leaklab as a submodule in tools/leaklab, and
# your manifests in leakage/. Without a baseline, leave that option out.
name: leaklab

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      security-events: write # To upload the SARIF file.
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install leaklab and gcc
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends gcc-arm-none-eabi
          pip install ./tools/leaklab
      - uses: actions/cache@v4
        with:
          path: ~/.cache/leaklab
          key: leaklab-${{ github.sha }}
          restore-keys: leaklab-
      - name: Audit
        run: leaklab audit leakage/*.toml --no-power --baseline leakage/baseline.json --out out/leaklab
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('out/leaklab/summary.md') != '' }}
        run: cat out/leaklab/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: github/codeql-action/upload-sarif@v3
        if: ${{ !cancelled() && hashFiles('out/leaklab/report.sarif') != '' }}
        with:
          sarif_file: out/leaklab/report.sarif
          category: leaklab
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: leaklab-report
          path: out/leaklab
