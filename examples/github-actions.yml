# Jobs that need no board. Copy it to .github/workflows/ in a checkout of this project.
name: vta
on: [push, pull_request]
jobs:
  simulate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/vta-harness
          key: vta-harness-${{ hashFiles('sim/**', 'requirements/base.txt') }}
          restore-keys: vta-harness-
      - run: pip install .
      # Call the command, not make, which turns every exit code into 2.
      - run: vta-harness bench --junit fsim.xml --html fsim.html
      - run: vta-harness conform --board tsim --junit tsim.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports
          path: |
            *.xml
            *.html
            vta-failures/
  # The simulators need Linux, so this job runs the commands that need no device.
  windows:
    runs-on: windows-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install ".[symbols]"
      # Name your own programs and DLLs in place of these.
      - run: vta-harness check tests/released/files/*.npz --junit check.xml
      - run: vta-harness symbols "$env:pythonLocation/DLLs/_ssl.pyd" --junit symbols.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: windows-reports
          path: "*.xml"
