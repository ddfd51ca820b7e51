# A simulator-only job. Copy it to .github/workflows/ in a checkout of this project.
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
