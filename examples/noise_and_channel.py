"""Does soft matching help against noise? Show EER against SNR for several t.

    python examples/noise_and_channel.py FOLDER [PLOT.png]

FOLDER holds speaker/session/recording, as LibriSpeech's dev-clean does.
"""

import sys

import roe

if len(sys.argv) not in (2, 3):
    sys.exit(__doc__)
result = roe.evaluation.robustness(
    roe.datasets.folder(sys.argv[1]),
    roe.GE2E.from_pretrained(),
    [*(roe.RoE(t=t) for t in (0, 2, 8, 32, 127)), roe.DenseRoE()],
    snrs=(30, 20, 10, 5),
    channels={"Reverberation": roe.audio.reverberate, "Telephone": roe.audio.telephone},
)
print(result)
if len(sys.argv) == 3:
    result.plot_snr().figure.savefig(sys.argv[2])
