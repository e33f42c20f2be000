"""3-D filtering against SciPy, and FITS and NIfTI files against astropy and nibabel."""

import nibabel
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from scipy import ndimage

RNG = np.random.default_rng(7)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.nanmax(np.abs(expected)))


@pytest.mark.parametrize("boundary", ["reflect", "mirror", "nearest", "wrap"])
def test_named_kernels_in_3d(pleat, boundary):
    volume = RNG.random((7, 12, 9))
    np.save("v.npy", volume)
    for name, expected in {
        "gaussian:1.5": ndimage.gaussian_filter(volume, 1.5, mode=boundary),
        "gaussian:3x0x1": ndimage.gaussian_filter(volume, (3, 0, 1), mode=boundary),
        "box:4": ndimage.uniform_filter(volume, 4, mode=boundary),
        "sobel": [ndimage.sobel(volume, axis, mode=boundary) for axis in range(3)],
        "laplacian": ndimage.laplace(volume, mode=boundary),
    }.items():
        pleat("filter", "v.npy", name, "--dims=3", f"--boundary={boundary}", "--out=o.npy")
        assert_close(np.load("o.npy"), expected)


def test_nifti_as_nibabel_has_it(pleat):
    affine = np.array([[0, -2, 0, 5], [1.5, 0, 0, -7], [0, 0, 3, 9], [0, 0, 0, 1]])
    scan = nibabel.Nifti1Image(RNG.random((8, 9, 7, 2)), affine, dtype="int16")
    scan.header.set_zooms((1.5, 2, 3, 0.8))
    scan.header["descrip"] = "resting"
    scan.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"kept"))
    scan.to_filename("s.nii.gz")
    kernel = RNG.random((3, 5, 3))
    np.save("k.npy", kernel)
    expected = ndimage.correlate(nibabel.load("s.nii.gz").get_fdata(), kernel[..., None])
    for name in ("o.nii.gz", "o.npy"):
        pleat("filter", "s.nii.gz", "k.npy", "--mode=valid", f"--out={name}")
    result = nibabel.load("o.nii.gz")
    assert_close(result.get_fdata(), expected[1:-1, 2:-2, 1:-1])
    assert np.array_equal(np.load("o.npy"), result.get_fdata())
    assert np.allclose(result.affine, scan.slicer[1:-1, 2:-2, 1:-1].affine)
    assert result.header.get_zooms() == scan.header.get_zooms()
    assert result.header["descrip"] == b"resting"
    assert result.header.extensions[0].get_content() == b"kept"


@pytest.mark.parametrize("kind", [fits.PrimaryHDU, fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "uint32", "float32", "float64"])
def test_fits_as_astropy_has_it(pleat, kind, dtype):
    sky = WCS(naxis=2)
    sky.wcs.ctype, sky.wcs.crval = ["RA---TAN", "DEC--TAN"], [150, 2]
    sky.wcs.crpix, sky.wcs.cdelt = [10.5, 3], [-0.01, 0.01]
    header = sky.to_header()
    header["OBJECT"] = "a name that is too long for one card, " * 3 + "and so is continued"
    header["HIERARCH ESO DET GAIN"] = 1.5
    data = (250 * RNG.random((20, 30))).astype(dtype)
    if data.dtype.kind == "f":
        data[4, 5] = np.nan
    hdu = kind(data, header)
    hdus = [hdu] if kind is fits.PrimaryHDU else [fits.PrimaryHDU(), hdu]
    fits.HDUList(hdus).writeto("s.fits", checksum=True, overwrite=True)
    kernel = RNG.random((3, 5))
    fits.writeto("psf.fits", kernel, overwrite=True)
    pleat("filter", "s.fits", "psf.fits", "--mode=valid", "--out=o.fits")
    expected = ndimage.correlate(fits.getdata("s.fits").astype(float), kernel)[1:-1, 2:-2]
    with fits.open("o.fits", checksum=True) as result:
        result.verify("exception")
        kept = result[-1].header
        assert_close(result[-1].data, expected)
    assert (kept["OBJECT"], kept["ESO DET GAIN"]) == (header["OBJECT"], 1.5)
    assert np.allclose(WCS(kept).all_pix2world(0, 0, 0), sky.all_pix2world(2, 1, 0), rtol=1e-12)
