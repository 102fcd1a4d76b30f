name: CI

on:
  push:
    branches: [main, deploy]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: make lint
      # The real data may not be redistributed. Without CI set, the tests that need it are skipped.
      - run: env --unset CI make test

  images:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - uses: mamba-org/setup-micromamba@v2
      - run: make .venv/.ready
      - name: Build the CPU images, run a study in them, and validate the manifests
        run: sudo env "PATH=$PATH" make test-cluster

  deploy:
    if: github.event_name == 'push' && github.ref == 'refs/heads/deploy'
    needs: [test, images]
    # The CUDA images need more disk than a standard runner has.
    runs-on: ${{ vars.DEPLOY_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 90
    environment: cluster
    concurrency: deploy
    env:
      ADDRESS: grpc://localhost:30650/${{ vars.PROJECT }}
      REGISTRY: ${{ vars.REGISTRY }}
      OVERLAY: ${{ vars.OVERLAY }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: Build and push the images that changed
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          make .venv/.ready
          docker login --username "$REGISTRY_USER" --password-stdin "${REGISTRY%%/*}" <<<"$REGISTRY_PASSWORD"
          .venv/bin/python containers/build.py --registry "$REGISTRY" --push
      - name: Deploy, and push the profiles that changed
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG }}
          PACH_PYTHON_AUTH_TOKEN: ${{ secrets.PACHYDERM_TOKEN }}
          PROFILES: ${{ vars.PROFILES }}
        run: |
          (umask 077 && echo "$KUBECONFIG_TEXT" >"$KUBECONFIG")
          kubectl port-forward --namespace pachyderm service/pachd 30650:30650 &
          trap 'kill $!' EXIT
          timeout 60 bash -c 'until (: </dev/tcp/localhost/30650) 2>/dev/null; do sleep 1; done'
          .venv/bin/slideline deploy "$ADDRESS" --overlay "$OVERLAY"
          # `add` leaves out the profiles that the cluster has already.
          if [ -n "$PROFILES" ]; then .venv/bin/slideline add "$ADDRESS" --as profile "$PROFILES"/*.yaml; fi
