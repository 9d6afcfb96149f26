name: evalmake
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      # evalmake is not on PyPI. Name the repository that you got it from, and a commit.
      EVALMAKE_SOURCE: git+https://github.com/OWNER/evalmake@COMMIT
      OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}   # if your models need it
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "$EVALMAKE_SOURCE"
      - name: Find the base commit
        id: base
        run: echo "sha=$(git rev-parse HEAD^)" >> "$GITHUB_OUTPUT"

      - name: Restore the replies
        uses: actions/cache/restore@v4
        with:
          path: store
          key: store-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: store-
      - name: Restore the base commit's results
        id: baseline
        uses: actions/cache/restore@v4
        with:
          path: results
          key: results-${{ steps.base.outputs.sha }}
      - name: Evaluate the base commit
        if: steps.baseline.outputs.cache-hit != 'true'
        run: |
          git checkout --quiet HEAD^
          evalmake run eval.yaml
          git checkout --quiet "$GITHUB_SHA"
      - name: Evaluate this commit
        run: |
          mv results baseline
          evalmake run eval.yaml
      - name: Keep the results as the next baseline
        if: github.event_name == 'push'
        uses: actions/cache/save@v4
        with:
          path: results
          key: results-${{ github.sha }}
      - name: Keep the replies, even after a failure
        if: always()
        uses: actions/cache/save@v4
        with:
          path: store
          key: store-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Compare
        run: |
          evalmake compare baseline results --tolerate-drop 0.02 --floor 0.8 \
            --markdown "$GITHUB_STEP_SUMMARY" --json results/gate.json --junit results/gate.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: evalmake
          path: |
            results/report.html
            results/gate.*
