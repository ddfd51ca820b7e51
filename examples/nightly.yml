# A nightly job for a lab's boards, on a runner of your own that can reach them.
# Copy it to .github/workflows/ in a checkout of this project.
name: vta-nightly
on:
  schedule:
    - cron: "0 3 * * *"
jobs:
  boards:
    runs-on: self-hosted
    timeout-minutes: 120
    env:
      VTA_HARNESS_PASSWORD: ${{ secrets.BOARD_PASSWORD }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install .
      - run: vta-harness bringup --all --junit health.xml
      # The baseline is outside the checkout, which is cleaned each night.
      - run: >-
          vta-harness bench --all --jobs 1 --junit bench.xml
          --baseline ~/vta/baseline.json --start-baseline --json ~/vta/nightly/${{ github.run_id }}.json
        if: ${{ !cancelled() }} # One sick board must not cost the others their night.
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports
          path: |
            *.xml
            vta-failures/
